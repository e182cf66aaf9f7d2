"""Activations, norms, and the layers that combine or move elements."""

from collections import OrderedDict
from functools import partial

import torch
from case import Case, Cases
from cases_core import Residual
from torch import nn
from torch.nn import functional


def activation(layer, *arguments):
    module = nn.Sequential(nn.Linear(5, 18), layer(*arguments), nn.Linear(18, 3), layer(*arguments))
    return Case(module, [3 * torch.randn(6, 5)])


def norm(layer, shape, **options):
    module = nn.Sequential(nn.Linear(5, 5, bias=False), layer(5, **options))
    for parameter in module[1].parameters():
        nn.init.uniform_(parameter, -1, 2)
    return Case(module, [2 * torch.randn(shape) + 1])


class ScaleShift(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.register_buffer("scale", torch.randn(channels))
        self.register_buffer("shift", torch.randn(channels))

    def forward(self, x):
        return x * self.scale + self.shift


def residual():
    block = Residual(nn.LayerNorm(6), nn.Linear(6, 8), nn.GELU(), nn.Dropout(0), nn.Linear(8, 6))
    module = nn.Sequential(OrderedDict(block=block, norm=nn.BatchNorm1d(6), head=nn.Linear(6, 3)))
    return Case(module, [torch.randn(7, 6)], functional.cross_entropy, [torch.randint(3, (7,))])


class Branching(nn.Module):
    def __init__(self):
        super().__init__()
        self.scaled, self.hidden, self.head = ScaleShift(6), nn.Linear(8, 12), nn.Linear(6, 2)

    def forward(self, x, extra):
        hidden = self.hidden(torch.cat((self.scaled(x), extra), 1))
        gated = hidden.narrow(1, 0, 6) * hidden.narrow(-1, -6, 6)
        mixed = gated.reshape(-1, 2, 3).permute(0, 2, 1).flatten(1)
        return self.head(mixed + gated + x)


def branching():
    return Case(Branching(), [torch.randn(5, 6), torch.randn(5, 2)], functional.mse_loss, [torch.randn(5, 2)])


CASES: Cases = {
    "leaky_relu": partial(activation, nn.LeakyReLU, 0.2),
    "elu": partial(activation, nn.ELU, 1.5),
    "gelu": partial(activation, nn.GELU),
    "gelu_tanh": partial(activation, nn.GELU, "tanh"),
    "silu": partial(activation, nn.SiLU),
    "softplus": partial(activation, nn.Softplus),
    "dropout_all": partial(activation, nn.Dropout, 1),
    "batch_norm": partial(norm, nn.BatchNorm1d, (9, 5)),
    "batch_norm_2d": partial(norm, nn.BatchNorm2d, (2, 5, 7, 5)),
    "batch_norm_plain": partial(norm, nn.BatchNorm1d, (4, 5, 5), affine=False, eps=0.01, momentum=0.3),
    "layer_norm": partial(norm, nn.LayerNorm, (2, 9, 5)),
    "layer_norm_no_bias": partial(norm, nn.LayerNorm, (4, 5), bias=False),
    "rms_norm": partial(norm, nn.RMSNorm, (2, 9, 5)),
    "residual": residual,
    "branching": branching,
}
