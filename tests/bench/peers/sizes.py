"""What the timers of PyTorch at other sizes share."""

import itertools
import sys
from collections.abc import Callable, Iterable

import torch
from timing import microseconds_per_step
from torch import Tensor, nn


def time_mode(
    mode: str,
    net: nn.Module,
    optimizer: torch.optim.Optimizer,
    loss: Callable[..., Tensor],
    pool: Iterable[tuple[Tensor, Tensor]],
) -> float:
    batches = itertools.cycle(list(pool))

    def train() -> int:
        x, y = next(batches)
        optimizer.zero_grad()
        loss(net(x), y).backward()
        optimizer.step()
        return 1

    def predict() -> int:
        net(next(batches)[0])
        return 1

    with torch.inference_mode(mode == "predict"):
        return microseconds_per_step({"train": train, "predict": predict}[mode])


def main(time_size: Callable[[str, str], float]) -> None:
    """Takes THREADS train|predict SIZE... from the command line."""
    threads, mode, *names = sys.argv[1:]
    torch.set_flush_denormal(True)
    torch.set_num_threads(int(threads))
    for name in names:
        print(f"torch-{mode}\t{name}\t{threads}\t{time_size(name, mode):.1f}", flush=True)
