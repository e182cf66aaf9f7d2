"""Times PyTorch: time_recurrent.py THREADS train|predict CELL:INPUTS:HIDDEN:TIME:BATCH..."""

import torch
from sizes import main, time_mode
from time_torch import OPTIMIZERS, LastStep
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
    return time_mode(mode, net, optimizer, nn.functional.cross_entropy, pool)


if __name__ == "__main__":
    main(time_call)
