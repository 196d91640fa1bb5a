"""A sweep as a JAX user would write it: jit(vmap(scan)) with Optax, in float64."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import optax

jax.config.update("jax_enable_x64", True)

OPTIMIZERS = {
    "gd": lambda keys, rate: optax.sgd(rate),
    "momentum": lambda keys, rate: optax.sgd(rate, keys.momentum),
    "nesterov": lambda keys, rate: optax.sgd(rate, keys.momentum, nesterov=True),
    "adagrad": lambda keys, rate: optax.adagrad(rate, 0.0, keys.eps**2),
    "rmsprop": lambda keys, rate: optax.rmsprop(rate, keys.rho, keys.eps, eps_in_sqrt=False),
    "adam": lambda keys, rate: optax.adam(rate, keys.beta1, keys.beta2, keys.eps),
}
SCHEDULES = {
    "constant": lambda lr, job, batches: lr,
    "inverse_time": lambda lr, job, batches: (
        lambda count: lr / (1 + (count // batches).astype(float) / job.optimizer.decay_steps)
    ),
    "cosine": lambda lr, job, batches: (
        lambda count: lr * (1 + jnp.cos(jnp.pi * (count // batches).astype(float) / job.stop.max_iter)) / 2
    ),
}


def loss_of(model, classes, is_weight):
    def on_scores(scores, y):
        if classes:
            return optax.softmax_cross_entropy_with_integer_labels(scores, y.astype(int))
        return optax.l2_loss(scores[:, 0], y)

    def network(theta, x, y):
        inner, outer = jnp.split(theta, [model.hidden * x.shape[1]])
        activations, outer = jnp.tanh(x @ inner.reshape(model.hidden, -1).T), outer.reshape(classes or 1, -1)
        return on_scores(activations @ outer[:, 1:].T + outer[:, 0], y)

    losses = {
        "linear": lambda theta, x, y: optax.l2_loss(x @ theta, y),
        "huber": lambda theta, x, y: optax.huber_loss(x @ theta, y, delta=model.delta),
        "logistic": lambda theta, x, y: optax.sigmoid_binary_cross_entropy(x @ theta, y),
        "svm": lambda theta, x, y: jnp.maximum(1 - (2 * y - 1) * (x @ theta), 0) ** 2,
        "softmax": lambda theta, x, y: on_scores(x @ theta.reshape(classes, -1).T, y),
        "mlp": network,
    }

    def mean(theta, x, y):
        loss = losses[model.name](theta, x, y).mean()
        return loss + model.l2 / 2 * jnp.sum(is_weight * theta**2) if model.l2 else loss

    return mean


def compiled_sweep(jobs, x, y, classes, starts):
    """A function that gives each run's loss on all rows: before each step, or after each epoch."""
    job, size = jobs[0], jobs[0].optimizer.batch_size
    is_weight = replace(job.model, classes=classes).is_weight(x.shape[1])
    loss, steps = loss_of(job.model, classes, is_weight), job.stop.max_iter

    def descend(theta, lr, orders, x, y):
        rate = SCHEDULES[job.optimizer.schedule](lr, job, len(y) // (size or len(y)))
        optimizer = OPTIMIZERS[job.optimizer.name](job.optimizer, rate)

        def update(carry, x, y):
            value, gradient = jax.value_and_grad(loss)(carry[0], x, y)
            updates, state = optimizer.update(gradient, carry[1])
            return (optax.apply_updates(carry[0], updates), state), value

        def epoch(carry, order):
            carry = jax.lax.scan(lambda carry, rows: (update(carry, x[rows], y[rows])[0], None), carry, order)[0]
            return carry, loss(carry[0], x, y)

        step = epoch if size else lambda carry, _: update(carry, x, y)
        return jax.lax.scan(step, (theta, optimizer.init(theta)), orders, length=steps)[1]

    def orders_of(seed):
        shuffler = np.random.default_rng(seed)
        return np.array([shuffler.permutation(len(y)) for _ in range(steps)]).reshape(steps, -1, size)

    seeds = [one.optimizer.seed for one in jobs]
    differ = len(set(seeds)) > 1
    orders = None if not size else np.array(list(map(orders_of, seeds))) if differ else orders_of(seeds[0])
    arguments = jax.device_put((starts, np.array([one.optimizer.lr for one in jobs]), orders, x, y))
    sweep = jax.jit(jax.vmap(descend, (0, 0, 0 if differ else None, None, None))).lower(*arguments).compile()
    return lambda: np.asarray(sweep(*arguments))
