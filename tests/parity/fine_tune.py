"""fine_tune.py PROGRAM: takes a ResNet-18 from PyTorch through examples/fine_tune.c, and back."""

import subprocess
import sys
import tempfile
from collections import OrderedDict
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import nn

CLASSES, SIDE, TOLERANCE = 4, 64, 1e-4


def convolution(inputs, outputs, size, stride):
    return nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)


class BasicBlock(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.conv1 = convolution(inputs, outputs, 3, outputs // inputs)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = convolution(outputs, outputs, 3, 1)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential()
        if outputs != inputs:
            self.downsample = nn.Sequential(convolution(inputs, outputs, 1, 2), nn.BatchNorm2d(outputs))

    def forward(self, x):
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())) + self.downsample(x)).relu()


def resnet18(classes):
    def stage(inputs, outputs):
        return nn.Sequential(BasicBlock(inputs, outputs), BasicBlock(outputs, outputs))

    layers = OrderedDict(
        conv1=convolution(3, 64, 7, 2),
        bn1=nn.BatchNorm2d(64),
        relu=nn.ReLU(),
        maxpool=nn.MaxPool2d(3, 2, 1),
        layer1=stage(64, 64),
        layer2=stage(64, 128),
        layer3=stage(128, 256),
        layer4=stage(256, 512),
        avgpool=nn.AdaptiveAvgPool2d(1),
        flatten=nn.Flatten(),
        fc=nn.Linear(512, classes),
    )
    return nn.Sequential(layers)


def stripes(count, side=SIDE):
    """Noisy stripes of any phase and colour, whose direction is the class."""
    labels = torch.arange(count) % CLASSES
    angle, place = (labels * torch.pi / CLASSES).view(-1, 1, 1, 1), torch.arange(side)
    waves = torch.sin(place * angle.cos() + place[:, None] * angle.sin() + 7 * torch.rand(count, 1, 1, 1))
    return waves * (1 + torch.rand(count, 3, 1, 1)) + torch.randn(count, 3, side, side) / 2, labels


def source_model():
    """Random weights, with batch norms that are far from their defaults and fit the data."""
    model = resnet18(1000)
    assert sum(p.numel() for p in model.parameters()) == 11_689_512  # as torchvision's has
    for norm in model.modules():
        if isinstance(norm, nn.BatchNorm2d):
            nn.init.uniform_(norm.weight, 0.5, 1.5)
            nn.init.uniform_(norm.bias, -0.5, 0.5)
            norm.momentum = None
    for _ in range(2):
        model(stripes(16)[0])
    return model.eval()


def main(program, folder):
    def run(*arguments):
        subprocess.run([program, *arguments], cwd=folder, check=True, stdout=subprocess.DEVNULL)

    def same_logits(model, name, images):
        np.save(folder / "images.npy", images.numpy())
        run("predict", name, "images.npy", "logits.npy")
        logits, expected = torch.from_numpy(np.load(folder / "logits.npy")), model(images)
        torch.testing.assert_close(logits, expected, rtol=0, atol=TOLERANCE)
        print(
            f"{name}: logits up to {expected.abs().max():.1f} differ by {(logits - expected).abs().max():.1e}"
        )
        return expected

    source = source_model()
    before = source.state_dict()
    save_file(before, folder / "source.safetensors")
    same_logits(source, "source.safetensors", stripes(2, 224)[0])

    images, labels = stripes(128)
    np.save(folder / "images.npy", images.numpy())
    np.save(folder / "labels.npy", labels.numpy())
    run("train", "source.safetensors", "images.npy", "labels.npy", "tuned.safetensors")

    tuned, after = resnet18(CLASSES).eval(), load_file(folder / "tuned.safetensors")
    tuned.load_state_dict(after, strict=True)
    for name in before.keys() - {"fc.weight", "fc.bias"}:
        assert after[name].numpy().tobytes() == before[name].numpy().tobytes(), f"{name} changed"
    images, labels = stripes(100)
    accuracy = (same_logits(tuned, "tuned.safetensors", images).argmax(1) == labels).float().mean()
    print(f"the body kept its bits, and in PyTorch the new head gets {accuracy:.0%} of new images right")
    assert accuracy >= 0.9


if __name__ == "__main__":
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as temporary, torch.no_grad():
        main(Path(sys.argv[1]).resolve(), Path(temporary))
