"""The descent alone, beside JAX and Optax under vmap, in float64."""

import numpy as np

from tests.benchmarks.measure import FIXED, report, stopwatch
from tests.benchmarks.sweeps import THIRTY_TWO
from tests.helpers import admitted, solved, with_ones


def with_jax(x, y, starts, rates, steps, squared):
    import jax
    import jax.numpy as jnp
    import optax

    jax.config.update("jax_enable_x64", True)

    def descend(theta, rate, x, y):
        def loss(theta):
            scores = x @ theta
            return jnp.mean(optax.l2_loss(scores, y) if squared else optax.sigmoid_binary_cross_entropy(scores, y))

        def step(carry, _):
            theta, state = carry
            value, gradient = jax.value_and_grad(loss)(theta)
            updates, state = optimizer.update(gradient, state)
            return (optax.apply_updates(theta, updates), state), value

        optimizer = optax.sgd(rate)
        return jax.lax.scan(step, (theta, optimizer.init(theta)), length=steps)[1]

    arguments = [jnp.asarray(array) for array in (starts, rates, x, y)]
    compiled = jax.jit(jax.vmap(descend, (0, 0, None, None))).lower(*arguments).compile()
    return stopwatch(lambda: np.asarray(compiled(*arguments)))


def beside_jax(work, overrides, steps, target):
    """Ours includes standing the data in blocks, the optimum and the verdicts. JAX's leaves out compiling."""
    listed, preflight = admitted(*FIXED, *THIRTY_TWO, *overrides, f"stop.max_iter={steps}")
    data = preflight.data(listed[0].data)
    assert data.digest
    mine, results = stopwatch(lambda: list(solved(listed, preflight).values()))
    starts = np.array([result.history.theta[0] for result in results])
    rates = np.array([result.metrics["lr"] for result in results])
    theirs, losses = with_jax(with_ones(data.x), data.y, starts, rates, steps, "model=logistic" not in overrides)
    np.testing.assert_allclose([result.history.loss[:-1] for result in results], losses, rtol=1e-9)
    report(work, f"{mine:.2f} s", f"{theirs:.2f} s", f"{theirs / mine:.1f}x", target)


def jax():
    shape = ["data.n_samples=200000", "data.n_features=100"]
    beside_jax("the least-squares descent, beside JAX", shape, 300, "20x, 50x")
    shape = ["data=classification", "model=logistic", "data.n_samples=100000", "data.n_features=50"]
    beside_jax("the logistic descent, beside JAX", shape, 200, "1.7x, 3x")
