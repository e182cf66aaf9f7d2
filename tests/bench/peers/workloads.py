"""The training workloads that gdnn and its peers are timed on.

A workload is one training step: forward, loss, backward, optimizer update, on a
batch taken in turn from POOL standard-normal batches, or from all of MNIST.
"""

import gzip
import os
from dataclasses import dataclass
from pathlib import Path

POOL = 16
MNIST = Path(os.environ.get("MNIST_DIR", "mnist"))


@dataclass(frozen=True)
class Workload:
    kind: str  # mlp, lenet, convnet, lstm or transformer
    batch: int
    optimizer: str  # sgd, momentum, adadelta, adam or adamw
    widths: tuple[int, ...] = ()  # mlp only: input, hidden..., output
    activation: str = "relu"  # mlp only
    loss: str = "ce"  # ce (class indices) or mse
    real: bool = False  # MNIST's training images, scaled to [0, 1], in file order


NAMED = {
    "control": Workload("mlp", 32, "adam", (16, 64, 64, 4), "tanh", "mse"),
    "online": Workload("mlp", 1, "sgd", (784, 128, 10)),
    "tabular": Workload("mlp", 256, "adamw", (54, 200, 100, 7)),
    "mnist": Workload("mlp", 128, "adam", (784, 512, 384, 10)),
    "digits": Workload("mlp", 128, "adam", (784, 512, 384, 10), real=True),
    "wide": Workload("mlp", 512, "momentum", (1024, 2048, 2048, 10)),
    # 1x28x28: conv 6 5x5, relu, maxpool 2, conv 16 5x5, relu, maxpool 2, 256-120-84-10
    "lenet": Workload("lenet", 128, "adam"),
    # 1x28x28: conv 32 3x3, relu, conv 64 3x3, relu, maxpool 2, 9216-128-10
    "convnet": Workload("convnet", 64, "adadelta"),
    # 64 steps of 32 inputs, one LSTM of 128, last step to 10 classes
    "lstm": Workload("lstm", 32, "adam"),
    # 64 tokens of 256, width 128, 2 pre-norm causal blocks, 4 heads, GELU 512, next token
    "transformer": Workload("transformer", 16, "adamw"),
}


def parse(text: str) -> Workload:
    """A name from NAMED, or WIDTHS:ACTIVATION:LOSS:OPTIMIZER:BATCH (20-50-3:relu:ce:adam:8)."""
    if text in NAMED:
        return NAMED[text]
    widths, activation, loss, optimizer, batch = text.split(":")
    return Workload("mlp", int(batch), optimizer, tuple(map(int, widths.split("-"))), activation, loss)


def mnist_bytes(batch: int) -> tuple[bytearray, bytearray]:
    """The pixels and labels of every whole batch of the training set."""
    count = 60_000 // batch * batch
    pixels = gzip.decompress((MNIST / "train-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((MNIST / "train-labels-idx1-ubyte.gz").read_bytes())
    return bytearray(pixels[16 : 16 + count * 784]), bytearray(labels[8 : 8 + count])
