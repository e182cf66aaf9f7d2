"""Average pooling, upsampling and group norm, each after a convolution."""

from functools import partial

import torch
from case import Case, Cases
from torch import nn


def after_convolution(shape, layer, *arguments, **options):
    convolution = nn.Conv2d if len(shape) == 4 else nn.Conv1d
    module = nn.Sequential(convolution(shape[1], 6, 1), layer(*arguments, **options))
    for parameter in module[1].parameters():
        nn.init.uniform_(parameter, -1, 2)
    return Case(module, [torch.randn(shape)])


def group_norm_rows():
    return Case(nn.Sequential(nn.Linear(4, 15), nn.GroupNorm(3, 15)), [torch.randn(5, 4)])


image, sequence = partial(after_convolution, (2, 2, 7, 5)), partial(after_convolution, (2, 2, 11))

CASES: Cases = {
    "avg_pool1d": partial(sequence, nn.AvgPool1d, 3),
    "avg_pool2d": partial(image, nn.AvgPool2d, (3, 2), stride=(2, 1), padding=(1, 0)),
    "adaptive_avg_pool1d": partial(sequence, nn.AdaptiveAvgPool1d, 4),
    "adaptive_avg_pool2d": partial(image, nn.AdaptiveAvgPool2d, (3, 6)),
    "global_avg_pool": partial(image, nn.AdaptiveAvgPool2d, 1),
    "upsample1d": partial(sequence, nn.Upsample, scale_factor=3),
    "upsample2d": partial(after_convolution, (1, 2, 3, 5), nn.Upsample, scale_factor=2),
    "group_norm": partial(image, nn.GroupNorm, 2, 6),
    "group_norm_plain": partial(sequence, nn.GroupNorm, 3, 6, eps=0.01, affine=False),
    "group_norm_rows": group_norm_rows,
}
