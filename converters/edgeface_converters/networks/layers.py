"""What the published architectures have in common. Layers are named as their checkpoints name them."""

from collections import OrderedDict

from torch import Tensor, nn


def named(**layers: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(layers))


def convolution(
    inputs: int, outputs: int, kernel: int = 1, stride: int = 1, dilation: int = 1, bias: bool = True
) -> nn.Conv2d:
    """Padded so that only the stride changes the size."""
    return nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2 * dilation, dilation, bias=bias)


def conv_bn(
    inputs: int, outputs: int, kernel: int = 1, stride: int = 1, bias: bool = False
) -> tuple[nn.Module, nn.Module]:
    return convolution(inputs, outputs, kernel, stride, bias=bias), nn.BatchNorm2d(outputs)


def with_relus(*layers: nn.Module) -> list[nn.Module]:
    return [step for layer in layers for step in (layer, nn.ReLU())]


class Residual(nn.Module):
    """Adds its layers' result to its input, which first passes the layer called `shortcut`, if any."""

    def __init__(self, shortcut: str = "", /, **layers: nn.Module) -> None:
        super().__init__()
        self.shortcut = shortcut
        for name, layer in layers.items():
            self.add_module(name, layer)

    def forward(self, x: Tensor) -> Tensor:
        skip = x
        for name, layer in self.named_children():
            if name == self.shortcut:
                skip = layer(skip)
            else:
                x = layer(x)
        return x + skip
