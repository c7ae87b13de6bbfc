"""The 40x40 landmark networks: TCDCN, and the vanilla CNN, which is TCDCN with padding."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

SIZE = 40
ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "abs-tanh": lambda x: x.tanh().abs(),
    "tanh": torch.tanh,
    "abs-hardtanh": lambda x: F.hardtanh(x).abs(),
    "hardtanh": F.hardtanh,
    "relu": torch.relu,
}


class Tcdcn(nn.Module):
    """Gives ten values. Some ports leave out the `hidden` layer, and some store `mean_image` and its std."""

    mean: Tensor
    std: Tensor

    def __init__(self, channels: int, padded: bool, hidden: bool, mean_image: bool) -> None:
        super().__init__()
        self.activation = "abs-tanh"
        self.padded, self.mean_image = padded, mean_image
        if mean_image:
            self.register_buffer("mean", torch.zeros(channels, SIZE, SIZE))
            self.register_buffer("std", torch.ones(channels, SIZE, SIZE))
        self.conv1 = nn.Conv2d(channels, 16, 5, padding=2 * padded)
        self.conv2 = nn.Conv2d(16, 48, 3, padding=1 * padded)
        self.conv3 = nn.Conv2d(48, 64, 3)
        self.conv4 = nn.Conv2d(64, 64, 2)
        flat = 64 * (3 if padded else 2) ** 2
        self.dense1 = nn.Linear(flat, 100) if hidden else None
        self.dense2 = nn.Linear(100 if hidden else flat, 10)

    def forward(self, x: Tensor) -> Tensor:
        activate = ACTIVATIONS[self.activation]
        if self.mean_image:
            x = (x - self.mean) / (self.std + 1e-6)
        x = F.max_pool2d(activate(self.conv1(x)), 2)
        x = F.max_pool2d(activate(self.conv2(x)), 2)
        x = F.max_pool2d(activate(self.conv3(x)), 3 if self.padded else 2, 2, ceil_mode=True)
        x = activate(self.conv4(x)).flatten(1)
        return self.dense2(activate(self.dense1(x)) if self.dense1 else x)
