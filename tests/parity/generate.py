"""generate.py FOLDER [AREA...]: writes FOLDER/AREA/NAME.safetensors for each case of cases_AREA.py.

A file holds the module's first state_dict. The rest stands under the prefix that a strict load passes over.
"""

import importlib
import shutil
import sys
import zlib
from pathlib import Path

import torch
from case import Case
from safetensors.torch import save_file


def run_module(case: Case):
    outputs = case.module(*case.inputs)
    return list(outputs) if isinstance(outputs, tuple | list) else [outputs]


def objective(case: Case, outputs, directions):
    if not case.loss:
        return sum((y * dy).sum() for y, dy in zip(outputs, directions, strict=True))
    weights = [] if case.weights is None else [case.weights]
    return sum(case.loss(y, target, *weights) for y, target in zip(outputs, case.targets, strict=True))


def run(case: Case):
    tensors = {name: value.clone() for name, value in case.module.state_dict().items()}

    def record(group, items):
        for name, value in items:
            if value is not None:
                tensors[f"gdnn:{group}.{name}"] = value.detach().clone()

    record("input", enumerate(case.inputs))
    record("target", enumerate(case.targets))
    record("weights", [(0, case.weights)])
    for x in case.inputs:
        x.requires_grad_(x.is_floating_point())
    optimizer = case.optimizer(case.module) if list(case.module.parameters()) else None
    case.module.train()
    for step in range(case.steps):
        case.module.zero_grad()
        outputs = run_module(case)
        if step == 0:
            directions = [] if case.loss else [torch.randn(y.shape) / y.numel() ** 0.5 for y in outputs]
            record("output", enumerate(outputs))
            record("direction", enumerate(directions))
        value = objective(case, outputs, directions)
        record("loss", [(step, value)])
        value.backward()
        if step == 0:
            record("input_gradient", enumerate(x.grad for x in case.inputs))
            record("gradient", ((name, p.grad) for name, p in case.module.named_parameters()))
        if case.before_step:
            case.before_step(case.module, optimizer, step)
        if optimizer:
            optimizer.step()
    record("trained", case.module.state_dict().items())
    case.module.eval()
    record("prediction", enumerate(run_module(case)))
    return {name: value.contiguous() for name, value in tensors.items()}


def main(root, *areas):
    torch.set_num_threads(1)
    every_area = [path.stem.removeprefix("cases_") for path in Path(__file__).parent.glob("cases_*.py")]
    for area in areas or every_area:
        cases = importlib.import_module(f"cases_{area}").CASES
        folder = Path(root, area)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        for name, make in cases.items():
            torch.manual_seed(zlib.crc32(name.encode()))
            save_file(run(make()), folder / f"{name}.safetensors")


if __name__ == "__main__":
    main(*sys.argv[1:])
