"""language_model.py PROGRAM TEXT: checks that the example's loss curves follow PyTorch's.

Both start from the weights that the example saves, and take the same batches under the same schedule.
"""

import math
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from cases_attention import transformer
from safetensors.torch import load_file
from torch import nn

WIDTH, LAYERS, HEADS, LENGTH, BATCH, STEPS, RATE = 32, 2, 2, 80, 4, 200, 3e-3
TOLERANCE = 1e-4


class CarryingLstm(nn.LSTM):
    state = None

    def forward(self, x):
        y, state = super().forward(x, self.state)
        self.state = tuple(part.detach() for part in state)
        return y


def create_model(name):
    if name == "transformer":
        return transformer(256, LENGTH, WIDTH, HEADS, LAYERS)
    lstm = CarryingLstm(WIDTH, WIDTH, LAYERS, batch_first=True)
    return nn.Sequential(nn.Embedding(256, WIDTH), lstm, nn.Linear(WIDTH, 256))


def rate_at(step):
    warm_up, last = STEPS // 20, RATE / 10
    if step < warm_up:
        return RATE * (step + 1) / (warm_up + 1)
    return last + (RATE - last) * (1 + math.cos(math.pi * (step - warm_up) / (STEPS - warm_up))) / 2


def pytorch_losses(model, text):
    optimizer = torch.optim.AdamW(model.parameters())
    window = (torch.arange(BATCH) * len(text) // BATCH)[:, None] + torch.arange(LENGTH + 1)
    for step in range(STEPS):
        tokens = text[(window + step * LENGTH) % len(text)]
        optimizer.param_groups[0]["lr"] = rate_at(step)
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(tokens[:, :-1]).flatten(0, 1), tokens[:, 1:].flatten())
        loss.backward()
        optimizer.step()
        yield loss.item()


def run_example(program, path, **options):
    options |= {
        "width": WIDTH,
        "layers": LAYERS,
        "heads": HEADS,
        "length": LENGTH,
        "batch": BATCH,
        "rate": RATE,
    }
    command = [program, *(f"--{name}={value}" for name, value in options.items()), path]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


def follows_pytorch(program, path, name):
    model = create_model(name)
    with tempfile.TemporaryDirectory() as folder:
        run_example(program, path, model=name, steps=0, sample=0, save=f"{folder}/first")
        model.load_state_dict(load_file(f"{folder}/first"))
    output = run_example(program, path, model=name, steps=STEPS, report=1, sample=100, prompt="@@")
    progress, sample = output.split(b"@@", 1)
    ours = [float(loss) for loss in re.findall(rb"loss (\S+)", progress)]
    text = Path(path).read_bytes()
    theirs = pytorch_losses(model, torch.tensor(list(text)))
    gap = max(abs(a - b) for a, b in zip(ours, theirs, strict=True))
    print(f"{name}: loss {ours[0]:.3f} to {ours[-1]:.3f} in {STEPS} steps, within {gap:.1e} of PyTorch's")
    return gap < TOLERANCE and ours[-1] < 0.8 * ours[0] and len(sample) == 101 and set(sample) <= set(text)


if __name__ == "__main__":
    torch.set_num_threads(1)
    results = [follows_pytorch(*sys.argv[1:], name) for name in ("transformer", "lstm")]
    sys.exit(not all(results))
