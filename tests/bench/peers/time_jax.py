"""Times JAX training steps: time_jax.py THREADS WORKLOAD...

Reports the faster of two forms: one jitted call a step, and all batches scanned inside
one jitted call, which has no Python overhead.
"""

import itertools
import os
import sys

os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(sys.argv[1])])  # XLA sizes its pool by this

import jax
import numpy as np
import optax
from timing import microseconds_per_step
from workloads import POOL, Workload, mnist_bytes, parse

OPTIMIZERS = {
    "sgd": optax.sgd(1e-3),
    "momentum": optax.sgd(1e-3, 0.9),
    "adadelta": optax.adadelta(1.0),
    "adam": optax.adam(1e-4),
    "adamw": optax.adamw(1e-4),
}
CONVOLUTIONS = {  # (kernel, in, out, pool after) for each, then the dense widths
    "lenet": ([(5, 1, 6, True), (5, 6, 16, True)], (256, 120, 84, 10)),
    "convnet": ([(3, 1, 32, False), (3, 32, 64, True)], (9216, 128, 10)),
}
random = np.random.default_rng(0)


def normal(*shape: int) -> np.ndarray:
    return random.standard_normal(shape, dtype=np.float32)


def layer(*shape: int) -> tuple[np.ndarray, np.ndarray]:
    return normal(*shape) / np.float32(np.sqrt(np.prod(shape[:-1]))), np.zeros(shape[-1], np.float32)


def time_step(work: Workload) -> float:
    convolutions, widths = CONVOLUTIONS.get(work.kind, ([], work.widths))
    activation = getattr(jax.nn, work.activation)
    lead = (POOL, work.batch)
    inputs = normal(*lead, 28, 28, 1) if convolutions else normal(*lead, widths[0])
    targets = random.integers(widths[-1], size=lead) if work.loss == "ce" else normal(*lead, widths[-1])
    if work.real:
        pixels, digits = (np.frombuffer(raw, np.uint8) for raw in mnist_bytes(work.batch))
        inputs, targets = (
            pixels.reshape(-1, work.batch, 784) / np.float32(255),
            digits.reshape(-1, work.batch).astype(np.int32),
        )
    params = (
        [layer(k, k, i, o) for k, i, o, _ in convolutions],
        [layer(*pair) for pair in itertools.pairwise(widths)],
    )
    optimizer = OPTIMIZERS[work.optimizer]

    def cost(params, x, y):
        for (w, b), (*_, pool) in zip(params[0], convolutions, strict=True):
            x = activation(
                jax.lax.conv_general_dilated(
                    x, w, (1, 1), "VALID", dimension_numbers=("NHWC", "HWIO", "NHWC")
                )
                + b
            )
            if pool:
                n, height, width, channels = x.shape
                x = x.reshape(n, height // 2, 2, width // 2, 2, channels).max((2, 4))
        x = x.reshape(work.batch, -1)
        for w, b in params[1][:-1]:
            x = activation(x @ w + b)
        x = x @ params[1][-1][0] + params[1][-1][1]
        if work.loss == "ce":
            return optax.softmax_cross_entropy_with_integer_labels(x, y).mean()
        return ((x - y) ** 2).mean()

    def step(state, batch):
        params, slots = state
        value, grads = jax.value_and_grad(cost)(params, *batch)
        updates, slots = optimizer.update(grads, slots, params)
        return (optax.apply_updates(params, updates), slots), value

    state = jax.device_put((params, optimizer.init(params)))
    pool = jax.device_put((inputs, targets))
    batches = itertools.cycle(jax.device_put(list(zip(inputs, targets, strict=True))))
    one = jax.jit(step, donate_argnums=0)
    scanned = jax.jit(lambda state, pool: jax.lax.scan(step, state, pool), donate_argnums=0)

    def run_one() -> int:
        nonlocal state
        state, value = one(state, next(batches))
        value.block_until_ready()
        return 1

    def run_scanned() -> int:
        nonlocal state
        state, values = scanned(state, pool)
        values.block_until_ready()
        return len(inputs)

    single = microseconds_per_step(run_one)
    if convolutions or single > 5000:  # scanning gains nothing on steps this long
        return single
    return min(single, microseconds_per_step(run_scanned))


if __name__ == "__main__":
    threads, *names = sys.argv[1:]
    for name in names:
        if parse(name).kind in ("mlp", *CONVOLUTIONS):
            print(f"jax\t{name}\t{threads}\t{time_step(parse(name)):.1f}", flush=True)
