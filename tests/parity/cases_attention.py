"""Attention, positions, and transformer blocks."""

from functools import partial

import torch
from case import Case, Cases
from cases_core import Residual
from torch import nn
from torch.nn import functional


def future(queries, keys):
    return torch.ones(queries, keys, dtype=torch.bool).triu(1)


class Attention(nn.MultiheadAttention):
    def __init__(self, width, heads, causal=False, bias=True):
        super().__init__(width, heads, bias=bias, batch_first=True)
        self.causal = causal
        for parameter in self.parameters():
            nn.init.uniform_(parameter, -0.6, 0.6)  # the biases start at zero, which would hide mistakes

    def forward(self, x, *others):
        source = next((other for other in others if other.is_floating_point()), x)
        padding = next((other.bool() for other in others if not other.is_floating_point()), None)
        hidden = future(x.size(1), source.size(1)) if self.causal else None
        return super().forward(x, source, source, padding, need_weights=False, attn_mask=hidden)[0]


def padding(lengths, keys):
    return (torch.arange(keys) >= torch.tensor(lengths)[:, None]).int()


def attention(width, heads, shapes, lengths=None, **options):
    inputs = [torch.randn(*shape, width) for shape in shapes]
    masks = [padding(lengths, shapes[-1][1])] if lengths else []
    return Case(Attention(width, heads, **options), inputs + masks)


class LearnedPositions(nn.Embedding):
    def forward(self, x):
        return x + self.weight[: x.size(1)]


class SinusoidalPositions(nn.Module):
    def forward(self, x):
        features = torch.arange(x.size(2))
        angles = torch.arange(x.size(1))[:, None] / 10000 ** (features // 2 * 2 / x.size(2))
        return x + torch.where(features % 2 == 0, angles.sin(), angles.cos())


def block(width, heads):
    return nn.Sequential(
        Residual(nn.LayerNorm(width), Attention(width, heads, causal=True)),
        Residual(nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)),
    )


def transformer(tokens, longest, width, heads, layers):
    return nn.Sequential(
        nn.Embedding(tokens, width),
        LearnedPositions(longest, width),
        *(block(width, heads) for _ in range(layers)),
        nn.LayerNorm(width),
        nn.Linear(width, tokens),
    )


def language_model():
    tokens = torch.randint(7, (2, 6))
    module = transformer(7, 8, 4, 2, 1).append(nn.Flatten(0, 1))
    return Case(module, [tokens[:, :-1]], functional.cross_entropy, [tokens[:, 1:].flatten()])


class Encoder(nn.TransformerEncoderLayer):
    def forward(self, x, mask):
        return super().forward(x, src_key_padding_mask=mask.bool())


def encoder():
    module = Encoder(6, 2, dim_feedforward=5, dropout=0, batch_first=True)
    return Case(module, [torch.randn(2, 4, 6), padding([4, 2], 4)])


CASES: Cases = {
    "causal_over_two_blocks": partial(attention, 2, 1, [(1, 70)], causal=True, bias=False),
    "padded": partial(attention, 4, 2, [(3, 5)], [5, 2, 0], causal=True),
    "cross": partial(attention, 6, 3, [(2, 3), (2, 5)], [4, 5]),
    "causal_cross": partial(attention, 4, 1, [(1, 5), (1, 3)], causal=True),
    "positions": lambda: Case(
        nn.Sequential(LearnedPositions(6, 5), SinusoidalPositions()), [torch.randn(2, 4, 5)]
    ),
    "language_model": language_model,
    "encoder": encoder,
}
