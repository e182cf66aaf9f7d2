"""RNN, LSTM and GRU, and taking the last step."""

import torch
from case import Case, Cases
from torch import nn
from torch.nn import functional
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence


class Tagger(nn.Module):
    def __init__(self, cell, **options):
        super().__init__()
        self.cell = cell(3, 4, batch_first=True, **options)

    def forward(self, x, lengths=None):
        if lengths is None:
            return self.cell(x)[0]
        packed = pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
        return pad_packed_sequence(self.cell(packed)[0], batch_first=True, total_length=x.shape[1])[0]


class Classifier(Tagger):
    def __init__(self):
        super().__init__(nn.LSTM)
        self.head = nn.Linear(4, 3)

    def forward(self, x, lengths=None):
        return self.head(super().forward(x, lengths)[torch.arange(len(x)), lengths - 1])


def plain(cell, **options):
    return lambda: Case(Tagger(cell, **options), [torch.randn(3, 5, 3)])


def padded_inputs():
    return [torch.randn(3, 5, 3), torch.tensor([2, 5, 1])]


def deep(cell):
    return lambda: Case(Tagger(cell, num_layers=2, bidirectional=True), padded_inputs())


CASES: Cases = {
    "rnn": plain(nn.RNN),
    "rnn_relu": plain(nn.RNN, nonlinearity="relu", bias=False),
    "lstm": plain(nn.LSTM),
    "gru": plain(nn.GRU),
    "lstm_deep": deep(nn.LSTM),
    "gru_deep": deep(nn.GRU),
    "classifier": lambda: Case(
        Classifier(), padded_inputs(), functional.cross_entropy, [torch.randint(3, (3,))]
    ),
}
