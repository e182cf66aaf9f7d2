"""What a file cases_AREA.py uses to say what PyTorch is to compute for the rows of AREA.c."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import torch
from torch import Tensor, nn


def plain_descent(module: nn.Module) -> torch.optim.Optimizer:
    return torch.optim.SGD(module.parameters(), lr=0.05)


@dataclass
class Case:
    """A run of a few steps on one batch. Keep it to a few hundred weights: its file is committed."""

    module: nn.Module  # gives a tensor or a tuple of them
    inputs: list[Tensor]  # real, or indices
    # Takes (y, target), or (y, target, weights), and is summed over the outputs. With none, the gradient of
    # each output is a random tensor.
    loss: Callable[..., Tensor] | None = None
    targets: Iterable[Tensor] = ()  # one for each output
    weights: Tensor | None = None  # one for each example
    optimizer: Callable[[nn.Module], torch.optim.Optimizer] = plain_descent
    steps: int = 4
    # Takes (module, optimizer, step), and runs between backward and the step: for clipping and schedules.
    before_step: Callable[[nn.Module, torch.optim.Optimizer, int], None] | None = None


# Each cases_AREA.py defines CASES, from the name of a row to a function that makes its case.
Cases = dict[str, Callable[[], Case]]
