"""Hold every optimizer of Optax and PyTorch against that library's own loop: python -m tests.libraries [optax|torch]"""

import inspect
import sys

import numpy as np

from pipeline.support.errors import GdsweepError
from tests.helpers import dataset, result, with_ones

PROBLEM = "data=classification", "data.n_features=3", "data.n_samples=50", "model=logistic", "init=ones"


def batches(steps, batch_size):
    """The rows and targets of each update, step by step."""
    data, rng = dataset(*PROBLEM), np.random.default_rng(0)
    x, n = with_ones(data.x), len(data.y)
    for _ in range(steps):
        parts = np.split(rng.permutation(n), range(batch_size, n, batch_size)) if batch_size else [slice(None)]
        yield [(x[rows], data.y[rows]) for rows in parts]


def optax_loop(make, steps, batch_size=None):
    import jax
    import optax

    @jax.jit
    def update(theta, state, x, y):
        def loss(theta):
            return optax.sigmoid_binary_cross_entropy(x @ theta, y).mean()

        value, grad = jax.value_and_grad(loss)(theta)
        updates, state = optimizer.update(grad, state, theta, value=value, grad=grad, value_fn=loss)
        return optax.apply_updates(theta, updates), state

    with jax.enable_x64(True):
        optimizer, path = optax.with_extra_args_support(make()), [theta := jax.numpy.ones(4)]
        state = optimizer.init(theta)
        for epoch in batches(steps, batch_size):
            for x, y in epoch:
                theta, state = update(theta, state, x, y)
            path.append(theta)
        return np.array(path)


def torch_loop(make, steps, batch_size=None):
    import torch

    torch.set_default_dtype(torch.float64)
    try:
        theta = torch.ones(4, requires_grad=True)
        optimizer, path = make([theta]), [theta.tolist()]
        for epoch in batches(steps, batch_size):
            for x, y in epoch:

                def closure(x=x, y=y):
                    optimizer.zero_grad()
                    loss = torch.nn.BCEWithLogitsLoss()(torch.tensor(x) @ theta, torch.tensor(y, dtype=float))
                    loss.backward()
                    return loss

                optimizer.step(closure)
            path.append(theta.tolist())
        return np.array(path)
    finally:
        torch.set_default_dtype(torch.float32)


def ours(steps, *overrides, config_dir=None):
    outcome = result(*PROBLEM, "stop=iterations", f"stop.max_iter={steps}", *overrides, config_dir=config_dir)
    assert outcome.status != "failed", outcome.reason
    return outcome.history.theta


def of_optax():
    import optax

    for module in (optax, optax.contrib):
        for name, factory in vars(module).items():
            rates = {"learning_rate", "max_learning_rate"}
            if inspect.isfunction(factory) and (rate := rates & set(inspect.signature(factory).parameters)):
                yield f"{module.__name__}.{name}", factory, dict.fromkeys(rate, 0.05), optax_loop


def of_torch():
    import torch

    for name, factory in vars(torch.optim).items():
        if isinstance(factory, type) and name != "Optimizer":
            yield f"torch.optim.{name}", factory, {"lr": 0.05}, torch_loop


if __name__ == "__main__":
    from functools import partial

    for library in sys.argv[1:] or ["optax", "torch"]:
        for target, factory, rate, loop in {"optax": of_optax, "torch": of_torch}[library]():
            try:
                path = ours(30, *(f"++optimizer.{key}={value}" for key, value in {"_target_": target, **rate}.items()))
            except GdsweepError as error:
                print(f"{target}: refused. {error}", flush=True)
            else:
                print(f"{target}: {np.abs(path - loop(partial(factory, **rate), 30)).max():.0e} apart", flush=True)
