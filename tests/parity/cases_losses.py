"""Each loss and option, on a dense layer."""

from functools import partial

import torch
from case import Case, Cases
from torch import nn
from torch.nn import functional

BATCH, CLASSES, IGNORED = 6, 3, 1
CLASS_WEIGHTS = torch.tensor([0.5, 2, 1.25])


def make(loss, target, *, rows=(BATCH,), weighted=False):
    weights = 2 * torch.rand(BATCH) if weighted else None
    return Case(nn.Linear(4, CLASSES), [2 * torch.randn(*rows, 4)], loss, [target], weights, steps=3)


def elementwise(function, *, weighted=False, scale=1.0, **options):
    def loss(y, target, weights=None):
        if weights is None:
            return scale * function(y, target, **options)
        return (function(y, target, reduction="none", **options) * weights[:, None]).mean()

    return make(loss, torch.rand(BATCH, CLASSES), weighted=weighted)


def cross_entropy(*, soft=False, weighted=False, **options):
    def loss(y, target, weights=None):
        if weights is None:
            return functional.cross_entropy(y, target, **options)
        terms = functional.cross_entropy(y, target, reduction="none", **options) * weights
        if soft or "weight" not in options:
            return terms.mean()
        return terms.sum() / CLASS_WEIGHTS[target[target != options["ignore_index"]]].sum()

    target = torch.randn(BATCH, CLASSES).softmax(1) if soft else torch.randperm(BATCH) % CLASSES
    return make(loss, target, weighted=weighted)


def sequence(axis):
    """y is (BATCH, 5, CLASSES). Either of its last two axes may hold the classes."""
    labels = torch.randint(5, (BATCH, CLASSES)) if axis == 1 else torch.randint(CLASSES, (BATCH, 5))
    labels[0, 0] = -100
    return make(
        lambda y, target: functional.cross_entropy(y.movedim(axis, 1), target), labels, rows=(BATCH, 5)
    )


def log_softmax():
    return Case(nn.Sequential(nn.Linear(4, CLASSES), nn.LogSoftmax(-1)), [2 * torch.randn(2, 5, 4)], steps=3)


logistic = functional.binary_cross_entropy_with_logits
smooth_and_balanced = partial(cross_entropy, label_smoothing=0.2, weight=CLASS_WEIGHTS)

CASES: Cases = {
    "mse_sum_scaled": partial(elementwise, functional.mse_loss, reduction="sum", scale=0.125),
    "mse_weighted": partial(elementwise, functional.mse_loss, weighted=True),
    "l1": partial(elementwise, functional.l1_loss),
    "l1_weighted": partial(elementwise, functional.l1_loss, weighted=True),
    "huber": partial(elementwise, functional.huber_loss),
    "huber_delta_weighted": partial(elementwise, functional.huber_loss, delta=0.4, weighted=True),
    "binary": partial(elementwise, logistic),
    "binary_sum": partial(elementwise, logistic, reduction="sum"),
    "binary_weighted": partial(elementwise, logistic, weighted=True),
    "labels_sum": partial(cross_entropy, reduction="sum"),
    "labels_smoothed": partial(cross_entropy, label_smoothing=0.2),
    "labels_ignored": partial(cross_entropy, ignore_index=IGNORED),
    "labels_class_weights": partial(cross_entropy, weight=CLASS_WEIGHTS),
    "labels_weighted": partial(cross_entropy, weighted=True),
    "labels_all_but_weights": partial(smooth_and_balanced, ignore_index=IGNORED),
    "labels_all_options": partial(smooth_and_balanced, ignore_index=IGNORED, weighted=True),
    "soft": partial(cross_entropy, soft=True),
    "soft_all_but_weights": partial(smooth_and_balanced, soft=True),
    "soft_all_options": partial(smooth_and_balanced, soft=True, weighted=True),
    "classes_first": partial(sequence, 1),
    "classes_last": partial(sequence, -1),
    "log_softmax": log_softmax,
}
