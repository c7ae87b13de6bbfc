"""ArcFace's improved ResNet, as arcface_torch and TreB1eN's InsightFace_Pytorch lay it out."""

from collections.abc import Iterator
from typing import NamedTuple

from torch import Tensor, nn

from edgeface_converters.networks.layers import Residual, conv_bn, convolution, named

BLOCKS = {
    18: (2, 2, 2, 2),
    34: (3, 4, 6, 3),
    50: (3, 4, 14, 3),
    100: (3, 13, 30, 3),
    152: (3, 8, 36, 3),
    200: (6, 26, 60, 6),
}
WIDTHS = (64, 128, 256, 512)
FLAT = 512 * 7 * 7


class Block(NamedTuple):
    inputs: int
    width: int
    stride: int


def _stages(depth: int) -> Iterator[list[Block]]:
    for inputs, width, count in zip((64, *WIDTHS), WIDTHS, BLOCKS[depth], strict=False):
        yield [Block(inputs, width, 2), *[Block(width, width, 1)] * (count - 1)]


def arcface_torch(depth: int, dimensions: int) -> nn.Module:
    def block(inputs: int, width: int, stride: int) -> nn.Module:
        return Residual(
            "downsample",
            bn1=nn.BatchNorm2d(inputs),
            conv1=convolution(inputs, width, 3, bias=False),
            bn2=nn.BatchNorm2d(width),
            prelu=nn.PReLU(width),
            conv2=convolution(width, width, 3, stride, bias=False),
            bn3=nn.BatchNorm2d(width),
            downsample=nn.Sequential(*conv_bn(inputs, width, 1, stride)) if stride > 1 else nn.Identity(),
        )

    return named(
        conv1=convolution(3, 64, 3, bias=False),
        bn1=nn.BatchNorm2d(64),
        prelu=nn.PReLU(64),
        **{
            f"layer{number}": nn.Sequential(*(block(*shape) for shape in stage))
            for number, stage in enumerate(_stages(depth), 1)
        },
        bn2=nn.BatchNorm2d(512),
        flatten=nn.Flatten(),
        fc=nn.Linear(FLAT, dimensions),
        features=nn.BatchNorm1d(dimensions),
    )


class SqueezeExcite(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.fc1 = convolution(width, width // 16, bias=False)
        self.fc2 = convolution(width // 16, width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return x * self.fc2(self.fc1(x.mean((2, 3), keepdim=True)).relu()).sigmoid()


def treb1en(depth: int, excite: bool, dimensions: int) -> nn.Module:
    """Without the original's last step, the L2 norm: the length before it is the quality signal."""

    def block(inputs: int, width: int, stride: int) -> nn.Module:
        unweighted = nn.MaxPool2d(1, stride) if stride > 1 else nn.Identity()
        return Residual(
            "shortcut_layer",
            res_layer=nn.Sequential(
                nn.BatchNorm2d(inputs),
                convolution(inputs, width, 3, bias=False),
                nn.PReLU(width),
                *conv_bn(width, width, 3, stride),
                *([SqueezeExcite(width)] if excite else []),
            ),
            shortcut_layer=unweighted
            if inputs == width
            else nn.Sequential(*conv_bn(inputs, width, 1, stride)),
        )

    return named(
        input_layer=nn.Sequential(*conv_bn(3, 64, 3), nn.PReLU(64)),
        body=nn.Sequential(*(block(*shape) for stage in _stages(depth) for shape in stage)),
        output_layer=nn.Sequential(
            nn.BatchNorm2d(512),
            nn.Identity(),  # dropout, in training
            nn.Flatten(),
            nn.Linear(FLAT, dimensions),
            nn.BatchNorm1d(dimensions),
        ),
    )
