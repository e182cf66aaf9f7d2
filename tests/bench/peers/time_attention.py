"""Times PyTorch on the sizes that tests/bench/transformer.c takes.

time_attention.py THREADS train|predict transformer:WIDTH:HEADS:LENGTH:BATCH...

With "attention" in place of "transformer", one causal attention layer alone, under a squared error.
"""

import torch
from sizes import main, time_mode
from time_torch import OPTIMIZERS
from torch import nn
from workloads import POOL

TOKENS = 256


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.qkv, self.out = heads, nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        q, k, v = self.qkv(x).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        mixed = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        return self.out(mixed.transpose(1, 2).flatten(2))


class Residual(nn.Sequential):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + super().forward(x)


def transformer(width: int, heads: int) -> nn.Module:
    layers: list[nn.Module] = [nn.Embedding(TOKENS, width)]
    for _ in range(2):
        layers += [
            Residual(nn.LayerNorm(width), Attention(width, heads)),
            Residual(
                nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
            ),
        ]
    return nn.Sequential(*layers, nn.LayerNorm(width), nn.Linear(width, TOKENS), nn.Flatten(0, 1))


def time_workload(name: str, mode: str) -> float:
    family, *sizes = name.split(":")
    width, heads, length, batch = map(int, sizes)
    if family == "transformer":
        net, loss = transformer(width, heads), nn.functional.cross_entropy
        inputs, targets = torch.randint(TOKENS, (2, POOL, batch, length))
        targets = targets.flatten(1)
    else:
        net, loss = Attention(width, heads), nn.functional.mse_loss
        inputs, targets = torch.randn(2, POOL, batch, length, width)
    optimizer = OPTIMIZERS["adamw"](net.parameters())
    return time_mode(mode, net, optimizer, loss, zip(inputs, targets, strict=True))


if __name__ == "__main__":
    main(time_workload)
