"""Times PyTorch training steps: time_torch.py THREADS eager|compile|bf16 WORKLOAD..."""

import itertools
import sys

import torch
from timing import microseconds_per_step
from torch import nn
from workloads import POOL, Workload, mnist_bytes, parse

ACTIVATIONS = {"relu": nn.ReLU, "tanh": nn.Tanh, "sigmoid": nn.Sigmoid, "gelu": nn.GELU}
OPTIMIZERS = {
    "sgd": lambda p: torch.optim.SGD(p, 1e-3, fused=True),
    "momentum": lambda p: torch.optim.SGD(p, 1e-3, momentum=0.9, fused=True),
    "adadelta": lambda p: torch.optim.Adadelta(p),
    "adam": lambda p: torch.optim.Adam(p, 1e-4, fused=True),
    "adamw": lambda p: torch.optim.AdamW(p, 1e-4, fused=True),
}


class LastStep(nn.Module):
    def forward(self, outputs: tuple[torch.Tensor, ...]) -> torch.Tensor:
        return outputs[0][:, -1]


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm, self.qkv, self.out = nn.LayerNorm(128), nn.Linear(128, 384), nn.Linear(128, 128)
        self.mlp = nn.Sequential(nn.LayerNorm(128), nn.Linear(128, 512), nn.GELU(), nn.Linear(512, 128))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        q, k, v = self.qkv(self.norm(x)).unflatten(-1, (3, 4, 32)).permute(2, 0, 3, 1, 4)
        mixed = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        return x + self.mlp(x)


def mlp(widths: tuple[int, ...], activation: str = "relu") -> list[nn.Module]:
    layers: list[nn.Module] = []
    for inputs, outputs in itertools.pairwise(widths):
        layers += [nn.Linear(inputs, outputs), ACTIVATIONS[activation]()]
    return layers[:-1]


def build(work: Workload) -> tuple[nn.Module, torch.Tensor, torch.Tensor]:
    """The network, and the batches of inputs and of targets."""
    lead = (POOL, work.batch)
    images, labels = torch.randn(*lead, 1, 28, 28), torch.randint(10, lead)
    if work.real:
        pixels, digits = (torch.frombuffer(raw, dtype=torch.uint8) for raw in mnist_bytes(work.batch))
        return (
            nn.Sequential(*mlp(work.widths)),
            pixels.view(-1, work.batch, 784) / 255,
            digits.view(-1, work.batch).long(),
        )
    if work.kind == "mlp":
        outputs = work.widths[-1]
        targets = torch.randint(outputs, lead) if work.loss == "ce" else torch.randn(*lead, outputs)
        return nn.Sequential(*mlp(work.widths, work.activation)), torch.randn(*lead, work.widths[0]), targets
    if work.kind == "lstm":
        net = nn.Sequential(nn.LSTM(32, 128, batch_first=True), LastStep(), nn.Linear(128, 10))
        return net, torch.randn(*lead, 64, 32), labels
    if work.kind == "transformer":
        net = nn.Sequential(
            nn.Embedding(256, 128), Block(), Block(), nn.LayerNorm(128), nn.Linear(128, 256), nn.Flatten(0, 1)
        )
        return net, torch.randint(256, (*lead, 64)), torch.randint(256, (POOL, work.batch * 64))
    if work.kind == "lenet":
        layers = [
            nn.Conv2d(1, 6, 5),
            nn.ReLU(),
            nn.MaxPool2d(2),
            nn.Conv2d(6, 16, 5),
            nn.ReLU(),
            nn.MaxPool2d(2),
            nn.Flatten(),
            *mlp((256, 120, 84, 10)),
        ]
    else:
        layers = [
            nn.Conv2d(1, 32, 3),
            nn.ReLU(),
            nn.Conv2d(32, 64, 3),
            nn.ReLU(),
            nn.MaxPool2d(2),
            nn.Flatten(),
            *mlp((9216, 128, 10)),
        ]
    return nn.Sequential(*layers).to(memory_format=torch.channels_last), images, labels


def time_step(work: Workload, mode: str) -> float:
    net, inputs, targets = build(work)
    optimizer = OPTIMIZERS[work.optimizer](net.parameters())
    loss = nn.functional.cross_entropy if work.loss == "ce" else nn.functional.mse_loss
    batches = itertools.cycle(list(zip(inputs, targets, strict=True)))

    def cost(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        if mode != "bf16":
            return loss(net(x), y)
        with torch.autocast("cpu", torch.bfloat16):
            return loss(net(x), y)

    evaluate = torch.compile(cost, dynamic=False) if mode == "compile" else cost

    def step() -> int:
        optimizer.zero_grad()
        evaluate(*next(batches)).backward()
        optimizer.step()
        return 1

    return microseconds_per_step(step)


if __name__ == "__main__":
    threads, mode, *names = sys.argv[1:]
    torch.set_flush_denormal(True)
    torch.set_num_threads(int(threads))
    for name in names:
        torch.compiler.reset()
        print(f"torch-{mode}\t{name}\t{threads}\t{time_step(parse(name), mode):.1f}", flush=True)
