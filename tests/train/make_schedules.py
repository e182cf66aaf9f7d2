"""Prints schedules.inc: the rates that PyTorch's schedulers give."""

import torch
from torch import optim
from torch.optim import lr_scheduler

RATE, STEPS = 0.1, 12
METRICS = [5, 4, 4.5, 3.9999, 4.1, 3, float("nan"), 3.2, 3.1, 3.3, 3.1, 2]


def trace(schedule, key="lr", steps=STEPS, metrics=None):
    optimizer = optim.SGD([torch.zeros(1)], lr=RATE)
    scheduler = schedule(optimizer)
    for step in range(steps):
        if metrics:
            scheduler.step(metrics[step])
        elif step:
            optimizer.step()
            scheduler.step()
        yield optimizer.param_groups[0][key]


def warm_up_then_cosine(optimizer):
    rising = lr_scheduler.LinearLR(optimizer, start_factor=1 / 4, total_iters=3)
    falling = lr_scheduler.CosineAnnealingLR(optimizer, STEPS - 3, eta_min=0.01)
    return lr_scheduler.SequentialLR(optimizer, [rising, falling], milestones=[3])


def one_cycle(steps):
    return lambda optimizer: lr_scheduler.OneCycleLR(optimizer, RATE, total_steps=steps)


def plateau(patience):
    return lambda optimizer: lr_scheduler.ReduceLROnPlateau(optimizer, factor=0.5, patience=patience)


TABLES = {
    "step_rates": trace(lambda optimizer: lr_scheduler.StepLR(optimizer, 5, 0.3)),
    "exponential_rates": trace(lambda optimizer: lr_scheduler.ExponentialLR(optimizer, 0.9)),
    "cosine_rates": trace(lambda optimizer: lr_scheduler.CosineAnnealingLR(optimizer, STEPS)),
    "warm_up_rates": trace(warm_up_then_cosine),
    "one_cycle_rates": trace(one_cycle(STEPS)),
    "one_cycle_momenta": trace(one_cycle(STEPS), "momentum"),
    "short_cycle_rates": trace(one_cycle(3), steps=3),
    "metrics": METRICS,
    "impatient_rates": trace(plateau(0), metrics=METRICS),
    "patient_rates": trace(plateau(2), metrics=METRICS),
}

print(f"/* Printed by make_schedules.py with PyTorch {torch.__version__}. */")
for name, values in TABLES.items():
    numbers = ", ".join(f"{value:.13g}".replace("nan", "NAN") for value in values)
    print(f"static const double {name}[] = {{{numbers}}};")
