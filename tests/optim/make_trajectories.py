"""Prints trajectories.inc: the weights after each step of PyTorch's optimizers, in float64."""

import torch
from torch import optim

STEPS, WEIGHTS, CHANGE_AT = 8, 3, 4
KEYS = {
    "lr": ["LEARNING_RATE"],
    "weight_decay": ["WEIGHT_DECAY"],
    "momentum": ["MOMENTUM"],
    "nesterov": ["NESTEROV"],
    "betas": ["BETA1", "BETA2"],
    "alpha": ["ALPHA"],
    "rho": ["RHO"],
    "eps": ["EPSILON"],
}
RATES = {
    optim.SGD: 0.1,
    optim.Adagrad: 0.1,
    optim.RMSprop: 0.01,
    optim.Adadelta: 1,
    optim.Adam: 0.1,
    optim.AdamW: 0.1,
}
# A rule, its first settings, and those that change before step CHANGE_AT.
CASES = [(rule, {}, {}) for rule in RATES] + [
    (optim.SGD, {"weight_decay": 0.1}, {"momentum": 0.5}),
    (optim.SGD, {"momentum": 0.9}, {"lr": 0.02, "weight_decay": 0.2}),
    (optim.SGD, {"momentum": 0.9, "nesterov": True, "weight_decay": 0.1}, {"momentum": 0.5}),
    (optim.Adagrad, {"weight_decay": 0.1, "eps": 0.01}, {"lr": 0.3}),
    (optim.RMSprop, {"momentum": 0.8, "weight_decay": 0.1, "eps": 0.01}, {"alpha": 0.5}),
    (optim.Adadelta, {"weight_decay": 0.1, "eps": 0.01}, {"rho": 0.5, "lr": 0.5}),
    (optim.Adam, {"weight_decay": 0.1, "eps": 0.01}, {"betas": (0, 0.9)}),
    (optim.AdamW, {"weight_decay": 0.3, "betas": (0.5, 0.8)}, {"lr": 0.01, "weight_decay": 0}),
]


def braces(items):
    return "{" + ", ".join(items) + "}"


def settings(options):
    pairs = [
        f"{{GDNN_{key}, {value:g}}}"
        for name, values in options.items()
        for key, value in zip(KEYS[name], values if name == "betas" else [values], strict=True)
    ]
    return braces(pairs or ["{0}"])


def trajectory(rule, first, later):
    weights = torch.tensor([0.5, -1, 2], dtype=torch.float64)
    optimizer = rule([weights], lr=RATES[rule], **first)
    for step in range(STEPS):
        if step == CHANGE_AT:
            optimizer.param_groups[0].update(later)
        gradient = [((step * 5 + i * 3) % 7 - 2) / 16**i for i in range(WEIGHTS)]
        weights.grad = torch.tensor(gradient, dtype=torch.float64)
        optimizer.step()
        yield braces(f"{weight:.8g}" for weight in weights.tolist())


print(f"/* Printed by make_trajectories.py with PyTorch {torch.__version__}. */")
for rule, first, later in CASES:
    fields = [f"gdnn_{rule.__name__.lower()}", str(RATES[rule]), settings(first), settings(later)]
    print(braces([*fields, braces(trajectory(rule, first, later))]) + ",")
