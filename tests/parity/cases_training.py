"""Embeddings, the newer optimizers, clipping, settings by pattern and freezing."""

from functools import partial
from unittest import mock

import torch
from case import Case, Cases
from cases_core import perceptron
from torch import nn, optim
from torch.nn import functional


def embedding(rule, padding=None, **settings):
    return Case(
        nn.Sequential(nn.Embedding(11, 5, padding), nn.Linear(5, 3)),
        [torch.tensor([[0, 2, 2, 10], [7, 2, 0, 4]])],
        functional.mse_loss,
        [torch.randn(2, 4, 3)],
        optimizer=lambda module: rule(module.parameters(), **settings),
    )


def regression(module=perceptron, **rest):
    return Case(module(), [torch.randn(6, 5)], functional.mse_loss, [torch.randn(6, 3)], **rest)


class Lion(optim.Optimizer):
    """PyTorch has none, so this is the published rule on PyTorch's gradients."""

    def __init__(self, module):
        super().__init__(module.parameters(), {})

    @torch.no_grad()
    def step(self, rate=0.01, decay=0.5):
        for weight in self.param_groups[0]["params"]:
            mean = self.state[weight].setdefault("mean", torch.zeros_like(weight))
            weight -= rate * (weight.grad.lerp(mean, 0.9).sign() + decay * weight)
            mean.lerp_(weight.grad, 0.01)


class MuonAndAdamW:
    def __init__(self, module, **settings):
        matrices = [p for p in module.parameters() if p.dim() == 2]
        vectors = [p for p in module.parameters() if p.dim() == 1]
        self.muon = optim.Muon(matrices, lr=0.02, adjust_lr_fn="match_rms_adamw", **settings)
        self.adamw = optim.AdamW(vectors, lr=0.02, weight_decay=0.1)

    def step(self):
        # PyTorch's Newton-Schulz steps would round to bfloat16. A copy, since they work in place.
        with mock.patch.object(torch.Tensor, "bfloat16", torch.Tensor.clone):
            self.muon.step()
        self.adamw.step()


def thin():
    """Weights of one row and of one column."""
    return nn.Sequential(nn.Linear(5, 1), nn.Tanh(), nn.Linear(1, 3))


def clipped(value=None, norm=None):
    def clip(module, optimizer, step):
        if value:
            nn.utils.clip_grad_value_(module.parameters(), value)
        if norm:
            nn.utils.clip_grad_norm_(module.parameters(), norm)

    return regression(before_step=clip)


def grouped(rule, module):
    groups = [
        {"params": [p], "lr": 0.001 if name[0] == "0" else 0.01, "weight_decay": 0 if "bias" in name else 2}
        for name, p in module.named_parameters()
    ]
    return rule(groups)


def frozen():
    module = nn.Sequential(nn.Linear(5, 4), nn.Tanh(), nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 3))
    module[2].requires_grad_(False)
    module[0].bias.requires_grad_(False)
    return module


CASES: Cases = {
    "embedding_sgd": partial(embedding, optim.SGD, lr=0.5),
    "embedding_adagrad": partial(embedding, optim.Adagrad, lr=0.1),
    "embedding_padded_adamw": partial(embedding, optim.AdamW, 2, lr=0.1),
    "lion": partial(regression, optimizer=Lion),
    "muon": partial(regression, optimizer=MuonAndAdamW),
    "muon_thin": partial(regression, thin, optimizer=MuonAndAdamW),
    "muon_plain": partial(regression, optimizer=partial(MuonAndAdamW, momentum=0.5, nesterov=False)),
    "clip_value": partial(clipped, value=0.05),
    "clip_norm": partial(clipped, norm=0.1),
    "clip_both": partial(clipped, value=0.05, norm=0.1),
    "groups_sgd": partial(regression, optimizer=partial(grouped, optim.SGD)),
    "groups_adamw": partial(regression, optimizer=partial(grouped, optim.AdamW)),
    "frozen": partial(regression, frozen, optimizer=lambda module: optim.AdamW(module.parameters(), lr=0.1)),
}
