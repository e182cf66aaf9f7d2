"""Times PyTorch: time_recurrent.py THREADS train|predict CELL:INPUTS:HIDDEN:TIME:BATCH..."""

import itertools
import sys

import torch
from time_torch import OPTIMIZERS, LastStep
from timing import microseconds_per_step
from torch import nn
from workloads import POOL

CELLS = {"rnn": nn.RNN, "lstm": nn.LSTM, "gru": nn.GRU}
CLASSES = 10


def time_call(name: str, mode: str) -> float:
    cell, *sizes = name.split(":")
    inputs, hidden, time, batch = map(int, sizes)
    net = nn.Sequential(CELLS[cell](inputs, hidden, batch_first=True), LastStep(), nn.Linear(hidden, CLASSES))
    optimizer = OPTIMIZERS["adam"](net.parameters())
    pool = zip(torch.randn(POOL, batch, time, inputs), torch.randint(CLASSES, (POOL, batch)), strict=True)
    batches = itertools.cycle(list(pool))

    def train() -> int:
        x, labels = next(batches)
        optimizer.zero_grad()
        nn.functional.cross_entropy(net(x), labels).backward()
        optimizer.step()
        return 1

    def predict() -> int:
        net(next(batches)[0])
        return 1

    with torch.inference_mode(mode == "predict"):
        return microseconds_per_step({"train": train, "predict": predict}[mode])


if __name__ == "__main__":
    threads, mode, *names = sys.argv[1:]
    torch.set_flush_denormal(True)
    torch.set_num_threads(int(threads))
    for name in names:
        print(f"torch-{mode}\t{name}\t{threads}\t{time_call(name, mode):.1f}", flush=True)
