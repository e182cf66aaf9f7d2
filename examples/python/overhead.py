"""Times what calling from Python adds to a step of the `control` workload: 16-64-64-4, Adam, batch 32."""

import itertools
import statistics
import timeit
from collections.abc import Callable

import gdnn
import numpy as np


def report(label: str, call: Callable[[], object]) -> None:
    calls = 10_000
    seconds = statistics.median(timeit.repeat(call, number=calls, repeat=7))
    print(f"{label:32}{seconds / calls * 1e6:6.2f} us")


def main() -> None:
    ctx = gdnn.Context()
    model = ctx.sequential(ctx.dense(16, 64), ctx.tanh(), ctx.dense(64, 64), ctx.tanh(), ctx.dense(64, 4))
    net, loss, adam = ctx.net(model), ctx.mse(), ctx.adam(model, 1e-4)
    random = np.random.default_rng(0)
    pool = [[random.standard_normal((32, width), np.float32) for width in (16, 4)] for _ in range(16)]
    batches = itertools.cycle(pool)
    x, target = map(ctx.wrap, pool[0])
    handles = net.raw, loss.raw, adam.raw, x.raw, target.raw, gdnn.ffi.NULL

    report("a bare call", lambda: gdnn.lib.gdnn_tensor_rank(x.raw))
    report("a step on tensors made before", lambda: gdnn.lib.gdnn_train_step(*handles))
    report("a step on NumPy arrays", lambda: net.train_step(loss, adam, *next(batches)))


if __name__ == "__main__":
    main()
