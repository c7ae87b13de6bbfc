"""MobileFaceNet, as arcface_torch, TreB1eN and foamliu lay it out."""

from collections.abc import Callable

from torch import nn

from edgeface_converters.networks.layers import Residual, conv_bn, convolution, named

Layers = tuple[nn.Module, ...]
Activation = Callable[[int], nn.Module]


def _grouped(width: int, stride: int = 1, groups: int | None = None) -> Layers:
    return nn.Conv2d(width, width, 3, stride, 1, groups=groups or width, bias=False), nn.BatchNorm2d(width)


def _whole_map() -> Layers:
    """The global depthwise convolution, which stands where other networks pool."""
    return nn.Conv2d(512, 512, 7, groups=512, bias=False), nn.BatchNorm2d(512)


def _bottleneck(
    inputs: int, inner: int, outputs: int, stride: int, activation: Activation = nn.PReLU
) -> tuple[Layers, Layers, Layers]:
    return (
        (*conv_bn(inputs, inner), activation(inner)),
        (*_grouped(inner, stride), activation(inner)),
        conv_bn(inner, outputs),
    )


def _block(stride: int, **layers: nn.Module) -> nn.Module:
    return Residual(**layers) if stride == 1 else named(**layers)


def arcface_torch(scale: int, blocks: tuple[int, int, int, int], dimensions: int) -> nn.Module:
    def unit(*layers: nn.Module) -> nn.Module:
        return named(layers=nn.Sequential(*layers))

    def block(inputs: int, inner: int, outputs: int, stride: int) -> nn.Module:
        parts = _bottleneck(inputs, inner, outputs, stride)
        return _block(stride, layers=nn.Sequential(*(unit(*part) for part in parts)))

    def repeat(count: int, width: int, inner: int) -> nn.Module:
        return unit(*(block(width, inner, width, 1) for _ in range(count)))

    narrow, wide = 64 * scale, 128 * scale
    return named(
        layers=nn.Sequential(
            unit(*conv_bn(3, narrow, 3, 2), nn.PReLU(narrow)),
            repeat(blocks[0], narrow, 128)
            if blocks[0] > 1
            else unit(*_grouped(narrow, groups=64), nn.PReLU(narrow)),
            block(narrow, 128, narrow, 2),
            repeat(blocks[1], narrow, 128),
            block(narrow, 256, wide, 2),
            repeat(blocks[2], wide, 256),
            block(wide, 512, wide, 2),
            repeat(blocks[3], wide, 256),
        ),
        conv_sep=unit(*conv_bn(wide, 512), nn.PReLU(512)),
        features=unit(
            unit(*_whole_map()),
            nn.Flatten(),
            nn.Linear(512, dimensions, bias=False),
            nn.BatchNorm1d(dimensions),
        ),
    )


def treb1en(dimensions: int) -> nn.Module:
    def unit(*layers: nn.Module) -> nn.Module:
        return named(**dict(zip(("conv", "bn", "prelu"), layers, strict=False)))

    def block(inputs: int, inner: int, outputs: int, stride: int) -> nn.Module:
        expand, depthwise, project = _bottleneck(inputs, inner, outputs, stride)
        return _block(stride, conv=unit(*expand), conv_dw=unit(*depthwise), project=unit(*project))

    def repeat(count: int, width: int) -> nn.Module:
        return named(model=nn.Sequential(*(block(width, 2 * width, width, 1) for _ in range(count))))

    return named(
        conv1=unit(*conv_bn(3, 64, 3, 2), nn.PReLU(64)),
        conv2_dw=unit(*_grouped(64), nn.PReLU(64)),
        conv_23=block(64, 128, 64, 2),
        conv_3=repeat(4, 64),
        conv_34=block(64, 256, 128, 2),
        conv_4=repeat(6, 128),
        conv_45=block(128, 512, 128, 2),
        conv_5=repeat(2, 128),
        conv_6_sep=unit(*conv_bn(128, 512), nn.PReLU(512)),
        conv_6_dw=unit(*_whole_map()),
        flatten=nn.Flatten(),
        linear=nn.Linear(512, dimensions, bias=False),
        bn=nn.BatchNorm1d(dimensions),
    )


def foamliu(dimensions: int) -> nn.Module:
    def block(inputs: int, inner: int, outputs: int, stride: int) -> nn.Module:
        expand, depthwise, project = _bottleneck(inputs, inner, outputs, stride, lambda _: nn.ReLU6())
        return _block(stride, conv=nn.Sequential(nn.Sequential(*expand), nn.Sequential(*depthwise), *project))

    def stage(inputs: int, inner: int, width: int, count: int) -> list[nn.Module]:
        return [block(inputs, inner, width, 2), *(block(width, 2 * width, width, 1) for _ in range(count))]

    (depthwise, bn1), (pointwise, bn2), (whole, bn) = _grouped(64), conv_bn(64, 64), _whole_map()
    return named(
        conv1=nn.Sequential(*conv_bn(3, 64, 3, 2), nn.ReLU6()),
        dw_conv=named(
            depthwise=depthwise, bn1=bn1, relu1=nn.ReLU(), pointwise=pointwise, bn2=bn2, relu2=nn.ReLU()
        ),
        features=nn.Sequential(*stage(64, 128, 64, 4), *stage(64, 256, 128, 6), *stage(128, 512, 128, 2)),
        conv2=nn.Sequential(*conv_bn(128, 512), nn.ReLU6()),
        gdconv=named(depthwise=whole, bn=bn),
        conv3=convolution(512, dimensions),
        bn=nn.BatchNorm2d(dimensions),
        flatten=nn.Flatten(),
    )
