"""The convolutional blocks under SetFeat and its single-vector baselines. Each halves the image."""

import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval


class Foldable(nn.Module):
    """A module whose batch norms can be folded into the convolutions before them, for inference."""

    def fold(self) -> None:
        for name, conv in list(self.named_children()):
            norm_name = name.replace("conv", "bn") if "conv" in name else f"{name}_bn"
            norm = getattr(self, norm_name, None)
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(self, name, fuse_conv_bn_eval(conv, norm))
                setattr(self, norm_name, nn.Identity())


class PlainBlock(Foldable):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, 3, padding=1)
        self.bn = nn.BatchNorm2d(outputs)

    def forward(self, x: Tensor) -> Tensor:
        # Pooling commutes with a rising activation, which then has a quarter of the values to touch.
        return F.relu(F.max_pool2d(self.bn(self.conv(x)), 2))


class ResidualBlock(Foldable):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.conv3 = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False)
        self.bn3 = nn.BatchNorm2d(outputs)
        self.skip = nn.Conv2d(inputs, outputs, 1, bias=False)
        self.skip_bn = nn.BatchNorm2d(outputs)

    def forward(self, x: Tensor) -> Tensor:
        y = F.leaky_relu_(self.bn1(self.conv1(x)), 0.1)
        y = F.leaky_relu_(self.bn2(self.conv2(y)), 0.1)
        y = self.bn3(self.conv3(y)).add_(self.skip_bn(self.skip(x)))
        return F.leaky_relu(F.max_pool2d(y, 2), 0.1)
