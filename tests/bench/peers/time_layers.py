"""Times PyTorch on the rows of tests/bench/layers.c, and prints both as a Markdown table.

Usage: time_layers.py BENCH THREADS [NAME ...]
"""

import subprocess
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import nn

WINDOWS, WINDOW_SECONDS, VOCABULARY = 5, 0.012, 50000


class Row(NamedTuple):
    make: Callable[[int], Callable[..., torch.Tensor]]  # from the size of axis 1
    inputs: int = 1
    takes_indices: bool = False
    adam: bool = False


def scale_shift(channels: int) -> Callable[[torch.Tensor], torch.Tensor]:
    scale, shift = torch.ones(channels), torch.zeros(channels)
    return lambda x: torch.addcmul(shift, x, scale)


ROWS = {
    "flatten": Row(lambda _: nn.Flatten()),
    "leaky_relu": Row(lambda _: nn.LeakyReLU()),
    "elu": Row(lambda _: nn.ELU()),
    "gelu": Row(lambda _: nn.GELU()),
    "gelu_tanh": Row(lambda _: nn.GELU("tanh")),
    "silu": Row(lambda _: nn.SiLU()),
    "softplus": Row(lambda _: nn.Softplus()),
    "log_softmax": Row(lambda _: nn.LogSoftmax(-1)),
    "dropout": Row(lambda _: nn.Dropout(0.1)),
    "batch_norm": Row(nn.BatchNorm1d),
    "batch_norm_narrow": Row(nn.BatchNorm1d),
    "batch_norm_2d": Row(nn.BatchNorm2d),
    "layer_norm": Row(nn.LayerNorm),
    "layer_norm_narrow": Row(nn.LayerNorm),
    "rms_norm": Row(nn.RMSNorm),
    "group_norm": Row(lambda channels: nn.GroupNorm(8, channels)),
    "scale_shift": Row(scale_shift),
    "embedding_sgd": Row(lambda _: nn.Embedding(VOCABULARY, 64, sparse=True), takes_indices=True),
    "embedding_adam": Row(lambda _: nn.Embedding(VOCABULARY, 64), takes_indices=True, adam=True),
    "add": Row(lambda _: torch.add, inputs=2),
    "multiply": Row(lambda _: torch.mul, inputs=2),
    "concatenate": Row(lambda _: lambda a, b: torch.cat((a, b), 1), inputs=2),
    "slice": Row(lambda width: lambda x: x.narrow(1, width // 4, width // 2)),
    "permute_021": Row(lambda _: lambda x: x.permute(0, 2, 1)),
    "permute_0213": Row(lambda _: lambda x: x.permute(0, 2, 1, 3)),
    "avg_pool1d": Row(lambda _: nn.AvgPool1d(4)),
    "avg_pool2d": Row(lambda _: nn.AvgPool2d(2)),
    "avg_pool2d_overlapping": Row(lambda _: nn.AvgPool2d(3, 2, 1)),
    "adaptive_avg_pool2d": Row(lambda _: nn.AdaptiveAvgPool2d(7)),
    "global_avg_pool": Row(lambda _: nn.AdaptiveAvgPool2d(1)),
    "upsample": Row(lambda _: nn.Upsample(scale_factor=2)),
}


def best_time(run: Callable[[], None]) -> float:
    """The microseconds of a call, in the best of a few short windows."""

    def window() -> float:
        calls, start = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - start) < WINDOW_SECONDS:
            run()
            calls += 1
        return elapsed / calls * 1e6

    for _ in range(3):
        run()
    return min(window() for _ in range(WINDOWS))


def time_step(row: Row, shape: list[int]) -> float:
    layer = row.make(shape[1])
    if row.takes_indices:
        inputs = [torch.randint(VOCABULARY, shape)]
    else:
        inputs = [torch.empty(shape).uniform_(-2, 2).requires_grad_() for _ in range(row.inputs)]
    target = torch.rand(layer(*inputs).shape)
    parameters = list(layer.parameters()) if isinstance(layer, nn.Module) else []
    optimizer = None
    if parameters:
        optimizer = torch.optim.Adam(parameters, fused=True) if row.adam else torch.optim.SGD(parameters)

    def step() -> None:
        for leaf in inputs + parameters:
            leaf.grad = None
        nn.functional.mse_loss(layer(*inputs), target).backward()
        if optimizer:
            optimizer.step()

    return best_time(step)


def main(bench: str, threads: str, *names: str) -> None:
    lines = subprocess.run([bench, threads, *names], check=True, stdout=subprocess.PIPE, text=True).stdout
    torch.set_flush_denormal(True)
    torch.set_num_threads(int(threads))
    print("| Layer | Input | Step, µs | PyTorch, µs | Speed-up | Prediction / copy |")
    print("|---|---|--:|--:|--:|--:|")
    for line in lines.splitlines():
        name, shape, *times = line.split("\t")
        step, prediction, copy = map(float, times)
        peer = time_step(ROWS[name], [int(size) for size in shape.split("x")])
        print(f"| {name} | {shape} | {step:.1f} | {peer:.1f} | {peer / step:.1f} | {prediction / copy:.1f} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
