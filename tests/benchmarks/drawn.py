"""Sweeps drawn at random, so that nothing can have been tuned to them."""

import os
import statistics

import numpy as np

from tests.benchmarks.arithmetic import beside_jax, sweep
from tests.benchmarks.measure import report

MODELS = "linear", "huber", "logistic", "svm", "softmax", "mlp"
OPTIMIZERS = "gd", "momentum", "nesterov", "adagrad", "rmsprop", "adam"
SCHEDULES = "constant", "constant", "cosine", "inverse_time"
MOST_NUMBERS = 1e7  # in the data
# In multiplications, as the eight kinds span them. An update counts for this many, besides one for each parameter.
WORK, WORK_OF_AN_UPDATE = (1e8, 1e10), 400
EPOCHS, STEPS = (5, 1000), (100, 50_000)
SEED, COUNT = int(os.environ.get("SEED", 77)), 60  # tune on other seeds than the one that is reported


def jax_drawn():
    ratios = sorted(beside_jax(work, overrides, "1.3x, 2x") for work, overrides in drawn(SEED, COUNT).items())
    report("the geometric mean of those", "", "", f"{statistics.geometric_mean(ratios):.1f}x", "2.5x, 4x")
    for name, level in (("slower than JAX", 1), ("under the floor", 1.3), ("under the goal", 2)):
        report(f"of {COUNT}, {name}", "", "", str(sum(ratio < level for ratio in ratios)), "")


def drawn(seed, count):
    """Each sweep's overrides, by its description."""
    random, found = np.random.default_rng(seed), {}
    while len(found) < count:
        found |= _draw(random)
    return found


def _draw(random):
    """One sweep, or none where its parts do not go together."""

    def between(low, high):
        return round(np.exp(random.uniform(np.log(low), np.log(high))))

    model, optimizer, schedule = map(random.choice, (MODELS, OPTIMIZERS, SCHEDULES))
    rows, features, runs = between(100, 300_000), between(2, 1000), between(1, 64)
    size, l2 = between(1, 512) * random.integers(2), random.choice([0, 1e-3])
    classes = between(3, 50) if model == "softmax" else between(2, 10) if model == "mlp" else 0
    hidden = between(4, 128) if model == "mlp" else 0
    rows -= rows % (size or 1)  # JAX's scan needs batches of one size
    parameters = hidden * (features + classes) or features * (classes or 1)
    updates = rows // size if size else 1
    steps = between(*WORK) // (runs * (rows * parameters + updates * (WORK_OF_AN_UPDATE + parameters)) or 1)
    fewest, most = EPOCHS if size else STEPS
    has_room = rows >= max(2 * size, 10 * classes) and 2**features >= 2 * classes
    if not (has_room and rows * features <= MOST_NUMBERS and fewest <= steps <= most):
        return {}
    keys = {"model.hidden": hidden, "data.n_classes": classes, "optimizer.batch_size": size, "model.l2": l2}
    keys |= {"model.delta": 10 * (model == "huber"), "optimizer.decay_steps": steps * (schedule == "inverse_time")}
    more = " ".join(f"{key}={value}" for key, value in keys.items() if value)
    # At such a rate no run arrives. There the adaptive ones turn chaotic, and no two programs would agree.
    lr = 0.1 / (steps * updates * features**0.5)
    words = {
        f"{model} {rows:,} x {features}": True,
        f"{hidden} units": hidden,
        f"{classes} classes": classes,
        "l2": l2,
        optimizer: True,
        schedule: schedule != "constant",
        f"batches of {size}": size,
        f"{steps:,} {'epochs' if size else 'steps'}": True,
        f"{runs} {'runs' if runs > 1 else 'run'}": True,
    }
    more += f" optimizer={optimizer} optimizer.schedule={schedule}"
    return {", ".join(filter(words.get, words)): sweep(model, rows, features, steps, runs, lr, more)}
