"""Times the larger networks of ../convolutional.c: time_convnets.py THREADS train|predict NAME[:BATCH]...

Each runs with its channels first and last, and the faster counts. The last column is the growth of the
process's peak memory in MiB, from after the imports, so it is right for the first name only.
"""

import itertools
import resource
import sys
from collections.abc import Callable

import torch
from time_torch import OPTIMIZERS
from timing import microseconds_per_step
from torch import nn


class Sum(nn.Module):
    def __init__(self, branch: nn.Module, shortcut: nn.Module | None = None) -> None:
        super().__init__()
        self.branch, self.shortcut = branch, shortcut or nn.Identity()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.branch(x) + self.shortcut(x)


def conv(inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1) -> nn.Module:
    window = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
    return nn.Sequential(window, nn.BatchNorm2d(outputs))


def rectified(*layers: nn.Module) -> nn.Sequential:
    return nn.Sequential(*(nn.Sequential(layer, nn.ReLU(inplace=True)) for layer in layers))


def basic_block(inputs: int, outputs: int) -> nn.Module:
    stride = outputs // inputs
    branch = rectified(conv(inputs, outputs, 3, stride)).append(conv(outputs, outputs, 3))
    return Sum(branch, conv(inputs, outputs, 1, stride) if stride > 1 else None)


def resnet(*stem: nn.Module) -> nn.Module:
    widths = (64, 64, 64, 128, 128, 256, 256, 512, 512)
    body = rectified(*itertools.starmap(basic_block, itertools.pairwise(widths)))
    return nn.Sequential(*stem, body, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 10))


def standard_resnet() -> nn.Module:
    return resnet(rectified(conv(3, 64, 7, 2)), nn.MaxPool2d(3, 2, 1))


def mobile() -> nn.Module:
    def block(stride: int, outputs: int) -> nn.Module:
        return rectified(conv(24, 144, 1), conv(144, 144, 3, stride, 144)).append(conv(144, outputs, 1))

    return nn.Sequential(Sum(block(1, 24)), block(2, 32))


def audio() -> nn.Module:
    blocks = (
        Sum(rectified(nn.Conv1d(64, 64, 3, padding=2**i, dilation=2**i)).append(nn.Conv1d(64, 64, 1)))
        for i in range(8)
    )
    return nn.Sequential(nn.Conv1d(1, 64, 1), *blocks, nn.Conv1d(64, 1, 1))


def two_convs(inputs: int, outputs: int) -> nn.Module:
    return rectified(conv(inputs, outputs, 3), conv(outputs, outputs, 3))


class Level(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        inner = Level(width, 2 * width) if width < 64 else two_convs(64, 128)
        self.encode, self.decode = two_convs(inputs, width), two_convs(2 * width, width)
        self.below = nn.Sequential(nn.MaxPool2d(2), inner, nn.ConvTranspose2d(2 * width, width, 2, 2))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.encode(x)
        return self.decode(torch.cat([x, self.below(x)], 1))


def unet() -> nn.Module:
    return nn.Sequential(Level(3, 16), nn.Conv2d(16, 1, 1))


# The builder, optimizer, batch size, and shapes of an input and a target. No target shape means ten classes.
NETWORKS: dict[str, tuple[Callable[[], nn.Module], str, int, tuple[int, ...], tuple[int, ...]]] = {
    "resnet32": (standard_resnet, "momentum", 64, (3, 32, 32), ()),
    "cifar": (lambda: resnet(rectified(conv(3, 64, 3))), "momentum", 32, (3, 32, 32), ()),
    "resnet224": (standard_resnet, "momentum", 8, (3, 224, 224), ()),
    "mobile": (mobile, "adam", 8, (24, 56, 56), (32, 28, 28)),
    "audio": (audio, "adam", 4, (1, 8000), (1, 8000)),
    "unet": (unet, "adam", 4, (3, 128, 128), (1, 128, 128)),
}


def peak_mebibytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def time_network(text: str, mode: str, layout: torch.memory_format) -> float:
    name, _, size = text.partition(":")
    build, rule, usual_batch, input_shape, target_shape = NETWORKS[name]
    batch = int(size or usual_batch)
    net, x = build().train(mode == "train"), torch.randn(batch, *input_shape)
    if x.dim() == 4:
        net, x = net.to(memory_format=layout), x.to(memory_format=layout)
    target = torch.randn(batch, *target_shape) if target_shape else torch.randint(10, (batch,))
    loss = nn.functional.mse_loss if target_shape else nn.functional.cross_entropy
    optimizer = OPTIMIZERS[rule](net.parameters())

    def train() -> int:
        optimizer.zero_grad()
        loss(net(x), target).backward()
        optimizer.step()
        return 1

    def predict() -> int:
        with torch.inference_mode():
            net(x)
        return 1

    return microseconds_per_step(train if mode == "train" else predict)


if __name__ == "__main__":
    threads, mode, *names = sys.argv[1:]
    torch.set_flush_denormal(True)
    torch.set_num_threads(int(threads))
    OPTIMIZERS["sgd"]([nn.Parameter(torch.zeros(1))])  # which finishes the imports
    before = peak_mebibytes()
    for name in names:
        last = time_network(name, mode, torch.channels_last)
        memory = peak_mebibytes() - before
        first = time_network(name, mode, torch.contiguous_format)
        print(f"torch-{mode}\t{name}\t{threads}\t{min(first, last):.1f}\t{memory:.0f}", flush=True)
