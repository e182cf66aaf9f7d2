"""Fits a damped oscillation with a layer written in Python, and checks the fit between the samples."""

import sys

import gdnn
import numpy as np
from gdnn import Array

WIDTH, STEPS = 32, 2000


class Snake:
    """The periodic activation x + sin(a x)^2 / a, with a learned frequency `a` for each feature."""

    def forward(self, x: Array, *parameters: Array) -> Array:
        (a,) = parameters
        return np.asarray(x + np.sin(a * x) ** 2 / a)

    def backward(self, dy: Array, x: Array, *parameters: Array) -> tuple[Array, Array]:
        (a,) = parameters
        wave = np.sin(2 * a * x)
        return dy * (1 + wave), (dy * (x * wave / a - (np.sin(a * x) / a) ** 2)).sum(axis=0)


def oscillation(time: Array) -> Array:
    return np.asarray(np.exp(-time / 2) * np.cos(6 * time))


def main() -> None:
    ctx = gdnn.Context(seed=1)
    snake = ctx.custom_layer(Snake(), frequency=np.full(WIDTH, 3.0))
    model = ctx.sequential(ctx.dense(1, WIDTH), snake, ctx.dense(WIDTH, 1))
    net, loss, adam = ctx.net(model), ctx.mse(), ctx.adam(model, 0.02)

    time = np.linspace(-1, 2, 128).reshape(-1, 1)
    target = oscillation(time)
    for step in range(STEPS):
        adam["learning_rate"] = 0.02 * (1 - step / STEPS)
        value = net.train_step(loss, adam, time, target)
        if step % 500 == 0:
            print(f"step {step:4}  loss {value:.5f}")

    between = (time[1:] + time[:-1]) / 2
    error = np.abs(net.predict(between) - oscillation(between)).max()
    frequencies = model.parameter("1.frequency")
    print(f"largest error {error:.3f}; frequencies from {frequencies.min():.2f} to {frequencies.max():.2f}")
    if not error < 0.05:
        sys.exit("the oscillation was not learnt")


if __name__ == "__main__":
    main()
