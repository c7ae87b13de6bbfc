"""The published DSFDs: Tencent's ResNet-152, yxlijun's VGG16 and lightDSFD. Only the second shot is run."""

from collections.abc import Iterable
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from edgeface_converters.networks.anchors import Anchors, by_anchor, decode_level
from edgeface_converters.networks.layers import Residual, conv_bn, convolution, named, with_relus

STRIDES = (4, 8, 16, 32, 64, 128)


class Dsfd(nn.Module):
    """Six levels, each with one anchor a cell, four times as large as its stride."""

    ASPECT, CLAMPS_ANCHORS = 1.5, True

    def __init__(self) -> None:
        super().__init__()
        self.align_corners = True  # as PyTorch 0.3 did, on which the published weights were trained

    def heads(self, x: Tensor) -> Iterable[tuple[Tensor, Tensor]]:
        """For each level, the box offsets, and the face logit less the background logit."""
        raise NotImplementedError

    def forward(self, x: Tensor) -> Tensor:
        across, down = torch.tensor([[1.0, 0.0], [0.0, 1.0]], device=x.device)
        limit = across * x.shape[3] + down * x.shape[2] if self.CLAMPS_ANCHORS else None
        rows = [
            decode_level(
                by_anchor(offsets, 4),
                by_anchor(logits, 1).sigmoid(),
                Anchors(stride, (4 * stride,), self.ASPECT),
                limit,
            )
            for stride, (offsets, logits) in zip(STRIDES, self.heads(x), strict=True)
        ]
        return torch.cat(rows, 1)

    def fuse(self, coarse: Tensor, fine: Tensor) -> Tensor:
        return fine * F.interpolate(coarse, fine.shape[2:], mode="bilinear", align_corners=self.align_corners)

    def layer(self, name: str, x: Tensor) -> Tensor:
        return self.get_submodule(name)(x)

    def taps(self, x: Tensor, *groups: Iterable[nn.Module]) -> list[Tensor]:
        """Run groups of layers one after another, and give each group's result."""
        levels = []
        for group in groups:
            for layer in group:
                x = layer(x)
            levels.append(x)
        return levels


def _margin(logits: Tensor) -> Tensor:
    return logits[:, 1:] - logits[:, :1]


class _Bottleneck(Residual):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        outputs = 4 * width
        (conv1, bn1), (conv2, bn2) = conv_bn(inputs, width), conv_bn(width, width, 3, stride)
        conv3, bn3 = conv_bn(width, outputs)
        skip = nn.Identity() if inputs == outputs else nn.Sequential(*conv_bn(inputs, outputs, 1, stride))
        super().__init__(
            "downsample",
            **{"conv1": conv1, "bn1": bn1, "relu1": nn.ReLU(), "conv2": conv2, "bn2": bn2},
            **{"relu2": nn.ReLU(), "conv3": conv3, "bn3": bn3, "downsample": skip},
        )

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x).relu()


class _TencentEnhance(nn.Module):
    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.cpm1 = convolution(inputs, 256, 3)
        self.cpm2 = convolution(inputs, 256, 3, dilation=2)
        self.cpm3 = convolution(256, 128, 3)
        self.cpm4 = convolution(256, 128, 3, dilation=2)
        self.cpm5 = convolution(128, 128, 3)

    def forward(self, x: Tensor) -> Tensor:
        wide = self.cpm2(x).relu()
        far = self.cpm5(self.cpm4(wide).relu())
        return torch.cat([self.cpm1(x).relu(), self.cpm3(wide).relu(), far.relu()], 1)


class Tencent(Dsfd):
    ENHANCE = ("cpm3_3", "cpm4_3", "cpm5_3", "cpm7", "cpm6_2", "cpm7_2")

    def __init__(self) -> None:
        super().__init__()

        def stage(inputs: int, width: int, stride: int, count: int) -> nn.Module:
            rest = (_Bottleneck(4 * width, width, 1) for _ in range(count - 1))
            return nn.Sequential(_Bottleneck(inputs, width, stride), *rest)

        def extra(inputs: int, inner: int, outputs: int) -> nn.Module:
            first, second = conv_bn(inputs, inner, bias=True), conv_bn(inner, outputs, 3, 2, bias=True)
            return nn.Sequential(*first, nn.ReLU(), *second, nn.ReLU())

        def head(outputs: int) -> nn.Module:
            hidden = with_relus(*(convolution(inputs, 256, 3) for inputs in (512, 256, 256)))
            names = ("conv1", "relu1", "conv2", "relu2", "conv3", "relu3")
            return named(**dict(zip(names, hidden, strict=True)), conv4=convolution(256, outputs))

        stem = *conv_bn(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)
        self.layer1 = nn.Sequential(*stem, stage(64, 64, 1, 3))
        self.layer2 = nn.Sequential(stage(256, 128, 2, 8))
        self.layer3 = nn.Sequential(stage(512, 256, 2, 36))
        self.layer4 = nn.Sequential(stage(1024, 512, 2, 3))
        self.layer5 = extra(2048, 512, 512)
        self.layer6 = extra(512, 128, 256)
        widths = (256, 512, 1024, 2048, 512, 256)
        for number, (fine, coarse) in enumerate(pairwise(widths[:4]), 1):
            self.add_module(f"latlayer{number}", convolution(coarse, fine))
            self.add_module(f"smooth{number}", convolution(fine, fine))
        for name, width in zip(self.ENHANCE, widths, strict=True):
            self.add_module(name, _TencentEnhance(width))
        # Channels after the fourth find heads and bodies, for training.
        self.loc = nn.ModuleList(map(head, (4, 8, 12, 12, 12, 12)))
        self.conf = nn.ModuleList(map(head, (4, 6, 8, 8, 8, 8)))

    def heads(self, x: Tensor) -> Iterable[tuple[Tensor, Tensor]]:
        levels = self.taps(x, *([self.get_submodule(f"layer{number}")] for number in range(1, 7)))
        for n in (3, 2, 1):
            levels[n - 1] = self.fuse(
                self.layer(f"latlayer{n}", levels[n]), self.layer(f"smooth{n}", levels[n - 1])
            )
        for number, (name, level) in enumerate(zip(self.ENHANCE, levels, strict=True)):
            enhanced = self.layer(name, level)
            logits = self.conf[number](enhanced)
            # Max-in-out: the best of three logits is the background's on the first level, else the face's.
            lead = logits[:, :3].amax(1, keepdim=True) - logits[:, 3:4]
            yield self.loc[number](enhanced)[:, :4], lead if number else -lead


class _VggEnhance(nn.Module):
    def __init__(self, inputs: int) -> None:
        super().__init__()

        def branch(*widths: int) -> nn.Module:
            layers = (convolution(i, o, 3, dilation=3) for i, o in pairwise((inputs, *widths)))
            return nn.Sequential(*with_relus(*layers))

        third, rest = inputs // 3, inputs - inputs // 3 * 2
        self.branch1 = convolution(inputs, third, 3, dilation=3)
        self.branch2 = branch(third, third)
        self.branch3 = branch(rest, rest, rest)

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([self.branch1(x).relu(), self.branch2(x), self.branch3(x)], 1)


class _ChannelNorm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))

    def forward(self, x: Tensor) -> Tensor:
        return x / ((x * x).sum(1, keepdim=True).sqrt() + 1e-10) * self.weight.reshape(1, -1, 1, 1)


class Vgg(Dsfd):
    ASPECT, CLAMPS_ANCHORS = 1.0, False

    def __init__(self) -> None:
        super().__init__()
        groups = (3, 64, 64), (64, 128, 128), (128, 256, 256, 256), (256, 512, 512, 512), (512,) * 4
        self.vgg = nn.ModuleList()
        for number, group in enumerate(groups):
            self.vgg.extend(with_relus(*(convolution(i, o, 3) for i, o in pairwise(group))))
            self.vgg.append(nn.MaxPool2d(2, ceil_mode=number == 2))
        self.vgg.extend(with_relus(convolution(512, 1024, 3, dilation=3), convolution(1024, 1024)))
        extras = (1024, 256, 1, 1), (256, 512, 3, 2), (512, 128, 1, 1), (128, 256, 3, 2)
        self.extras = nn.ModuleList(convolution(*shape) for shape in extras)
        widths = (256, 512, 512, 1024, 512, 256)
        self.fpn_topdown = nn.ModuleList(convolution(i, o) for i, o in pairwise((256, *widths[::-1])))
        self.fpn_latlayer = nn.ModuleList(convolution(width, width) for width in widths[-2::-1])
        self.fpn_fem = nn.ModuleList(map(_VggEnhance, widths))
        self.L2Normef1, self.L2Normef2, self.L2Normef3 = map(_ChannelNorm, widths[:3])
        self.loc_pal2 = nn.ModuleList(convolution(width, 4, 3) for width in widths)
        self.conf_pal2 = nn.ModuleList(convolution(width, 2, 3) for width in widths)

    def heads(self, x: Tensor) -> Iterable[tuple[Tensor, Tensor]]:
        trunk = [*self.vgg, *with_relus(*self.extras)]
        *finer, last = self.taps(x, *(trunk[a:b] for a, b in pairwise((0, 16, 23, 30, 35, 39, 43))))
        levels = [self.fpn_topdown[0](last).relu()]
        for number, level in enumerate(reversed(finer)):
            coarse = self.fpn_topdown[number + 1](levels[0]).relu()
            levels.insert(0, self.fuse(coarse, self.fpn_latlayer[number](level)).relu())
        for number, level in enumerate(levels):
            enhanced = self.fpn_fem[number](level)
            if number < 3:
                enhanced = self.layer(f"L2Normef{number + 1}", enhanced)
            yield self.loc_pal2[number](enhanced), _margin(self.conf_pal2[number](enhanced))


class _BothSigns(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([x, -x], 1).relu()


def _unit(inputs: int, outputs: int, kernel: int = 1, stride: int = 1, doubled: bool = False) -> nn.Module:
    conv, bn = conv_bn(inputs, outputs, kernel, stride, bias=True)
    return named(conv=conv, bn=bn, relu=_BothSigns() if doubled else nn.ReLU())


class _Inception(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        quarter, eighth = width // 4, width // 8
        self.branch1x1 = _unit(width, quarter)
        self.branch1x1_2 = _unit(width, quarter)
        self.branch3x3_reduce = _unit(width, eighth)
        self.branch3x3 = _unit(eighth, quarter, 3)
        self.branch3x3_reduce_2 = _unit(width, eighth)
        self.branch3x3_2 = _unit(eighth, quarter, 3)
        self.branch3x3_3 = _unit(quarter, quarter, 3)

    def forward(self, x: Tensor) -> Tensor:
        branches = [
            self.branch1x1(x),
            self.branch1x1_2(F.avg_pool2d(x, 3, 1, 1)),
            self.branch3x3(self.branch3x3_reduce(x)),
            self.branch3x3_3(self.branch3x3_2(self.branch3x3_reduce_2(x))),
        ]
        return torch.cat(branches, 1)


class Light(Dsfd):
    def __init__(self) -> None:
        super().__init__()

        def head(outputs: int) -> nn.Module:
            return named(conv1=_unit(64, 16), conv2=_unit(16, 16, 3), conv3=convolution(16, outputs))

        self.conv1 = _unit(3, 32, 7, 4, doubled=True)
        self.conv3 = _unit(64, 64, 5, 2, doubled=True)
        self.pool = nn.MaxPool2d(3, 2, 1)
        self.inception1, self.inception2 = _Inception(64), _Inception(64)
        self.inception3, self.inception4 = _Inception(128), _Inception(128)
        self.conv5_1, self.conv5_2 = _unit(128, 128), _unit(128, 256, 3, 2)
        self.conv6_1, self.conv6_2 = _unit(256, 128), _unit(128, 256, 3, 2)
        self.smooth1, self.smooth2, self.smooth3 = (convolution(64, 64) for _ in range(3))
        for number, width in enumerate((64, 64, 128, 128, 256, 256), 1):
            self.add_module(f"latlayer{number}", convolution(width, 64))
            self.add_module(f"cpm{number}", _Inception(64))
        self.loc = nn.ModuleList(head(4) for _ in STRIDES)
        self.conf = nn.ModuleList(head(2) for _ in STRIDES)

    def heads(self, x: Tensor) -> Iterable[tuple[Tensor, Tensor]]:
        trunk = self.taps(
            x,
            (self.conv1, self.inception1),
            (self.pool, self.inception2),
            (self.conv3, self.inception3),
            (self.pool, self.inception4),
            (self.conv5_1, self.conv5_2),
            (self.conv6_1, self.conv6_2),
        )
        levels = [self.layer(f"latlayer{number}", level) for number, level in enumerate(trunk, 1)]
        for n in (3, 2, 1):
            levels[n - 1] = self.layer(f"smooth{n}", self.fuse(levels[n], levels[n - 1]))
        for number, level in enumerate(levels):
            enhanced = self.layer(f"cpm{number + 1}", level)
            yield self.loc[number](enhanced), _margin(self.conf[number](enhanced))
