"""Convolution, transposed convolution and max pooling."""

import torch
from case import Case, Cases
from torch import nn
from torch.nn import functional


def alone(make, *shape):
    return lambda: Case(make(), [torch.randn(*shape)])


def classifier():
    layers = [nn.Conv2d(1, 3, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(3, 4, 2), nn.MaxPool2d(2), nn.ReLU()]
    module = nn.Sequential(*layers, nn.Flatten(), nn.Linear(8, 3))
    return Case(module, [torch.randn(15, 1, 9, 12)], functional.cross_entropy, [torch.randint(3, (15,))])


def separable():
    depthwise, pointwise = nn.Conv2d(5, 5, 3, 2, 1, groups=5, bias=False), nn.Conv2d(5, 3, 1)
    return nn.Sequential(depthwise, nn.BatchNorm2d(5), nn.ReLU(), pointwise)


CASES: Cases = {
    "conv1d": alone(lambda: nn.Conv1d(3, 5, 4, 2, 3, 3), 2, 3, 17),
    "conv2d": alone(lambda: nn.Conv2d(4, 6, (3, 2), (2, 1), (1, 2), (1, 2), groups=2), 2, 4, 7, 5),
    "conv_transpose1d": alone(lambda: nn.ConvTranspose1d(3, 5, 4, 2, 3, 1, dilation=3), 2, 3, 7),
    "conv_transpose2d": alone(
        lambda: nn.ConvTranspose2d(4, 6, (3, 2), (2, 1), (1, 2), (1, 0), 2, dilation=(1, 2)), 2, 4, 3, 5
    ),
    "winograd": alone(lambda: nn.Conv2d(16, 16, 3, padding=1), 1, 16, 11, 9),
    "max_pool1d": alone(lambda: nn.MaxPool1d(3), 2, 3, 11),
    "max_pool2d": alone(lambda: nn.MaxPool2d((3, 2), (2, 1), (1, 0)), 2, 3, 7, 5),
    "separable": alone(separable, 3, 5, 7, 5),
    "classifier": classifier,
}
