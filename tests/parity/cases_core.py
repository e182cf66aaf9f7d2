"""Dense layers, containers, and the plainest losses and optimizers."""

from functools import partial

import torch
from case import Case, Cases
from torch import nn, optim
from torch.nn import functional


def perceptron(activation=nn.Tanh):
    return nn.Sequential(nn.Linear(5, 18), activation(), nn.Linear(18, 3))


def classifier(activation):
    return Case(
        perceptron(activation), [torch.randn(6, 5)], functional.cross_entropy, [torch.randint(3, (6,))]
    )


def regression(rule, **settings):
    return Case(
        perceptron(),
        [torch.randn(6, 5)],
        functional.mse_loss,
        [torch.randn(6, 3)],
        optimizer=lambda module: rule(module.parameters(), **settings),
    )


class Residual(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)


def shared_residual():
    layer = nn.Linear(4, 4, bias=False)
    module = nn.Sequential(layer, Residual(nn.Tanh(), layer), nn.Softmax(-1))
    return Case(module, [torch.randn(2, 3, 4)])


class TwoHeads(nn.Module):
    def __init__(self):
        super().__init__()
        self.left, self.right = nn.Linear(3, 2), nn.Linear(4, 5)

    def forward(self, a, b):
        return self.left(a), self.right(b)


def two_heads():
    inputs, targets = [torch.randn(4, 3), torch.randn(4, 4)], [torch.randn(4, 2), torch.randn(4, 5)]
    return Case(TwoHeads(), inputs, functional.mse_loss, targets)


CASES: Cases = {
    "relu": partial(classifier, nn.ReLU),
    "sigmoid": partial(classifier, nn.Sigmoid),
    "tanh": partial(classifier, nn.Tanh),
    "shared_residual": shared_residual,
    "two_heads": two_heads,
    "sgd": partial(regression, optim.SGD, lr=0.1, weight_decay=0.1),
    "momentum": partial(regression, optim.SGD, lr=0.1, momentum=0.9),
    "nesterov": partial(regression, optim.SGD, lr=0.1, momentum=0.9, nesterov=True),
    "adagrad": partial(regression, optim.Adagrad, lr=0.01),
    "rmsprop": partial(regression, optim.RMSprop, lr=0.001, momentum=0.5),
    "adadelta": partial(regression, optim.Adadelta, lr=1),
    "adam": partial(regression, optim.Adam, lr=0.01, weight_decay=0.1),
    "adamw": partial(regression, optim.AdamW, lr=0.01),
}
