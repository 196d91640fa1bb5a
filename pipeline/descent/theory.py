"""What theory says of gd, momentum and nesterov on least squares, where each eigendirection moves alone."""

from dataclasses import dataclass

import numpy as np

from pipeline.descent.optimizers.momentum import GradientDescent, Momentum, Nesterov
from pipeline.descent.problem import TIGHT
from pipeline.descent.run import Run


@dataclass(frozen=True)
class Theory:
    stability_limit: float
    best_lr: float | None
    predicted_steps: int | None  # to meet the stop rule; none above the limit


def stability_limit(run: Run) -> float | None:
    linear = isinstance(run.optimizer, GradientDescent | Momentum | Nesterov)
    if not (linear and run.problem.model.quadratic and run.schedule == "constant" and run.batch_size is None):
        return None
    momentum = run.momentum
    lookahead = 2 * momentum if isinstance(run.optimizer, Nesterov) else 0.0
    return 2 * (1 + momentum) / ((1 + lookahead) * run.problem.spectrum.largest)


def theory_of(run: Run) -> Theory | None:
    limit = stability_limit(run)
    if limit is None:
        return None
    best = None if isinstance(run.optimizer, Nesterov) else limit / (1 + 1 / run.problem.spectrum.condition)
    return Theory(limit, best, _predicted_steps(run) if run.lr < limit else None)


def _predicted_steps(run: Run) -> int | None:
    """The steps until the last eigendirection's part of the gradient is small enough."""
    problem, spectrum = run.problem, run.problem.spectrum
    momentum, pull = run.momentum, run.lr * spectrum.values
    # Each part shrinks by the larger root of z^2 - b z + c.
    b, c = 1 + momentum - pull, np.full_like(pull, momentum)
    if isinstance(run.optimizer, Nesterov):
        b, c = (1 + momentum) * (1 - pull), momentum * (1 - pull)
    root = np.sqrt(b * b - 4 * c + 0j)
    rates = -np.log(np.maximum(np.maximum(abs(b + root), abs(b - root)) / 2, 1e-300))
    rates = np.where(pull < 1e-6 * (1 - momentum) ** 2, pull / (1 - momentum), rates)  # below the roots' rounding
    parts = np.abs(spectrum.values * (spectrum.vectors @ (run.start - run.optimum.theta)))
    if run.rule == "gradient":
        enough = run.tol
    elif run.rule == "loss_change":
        enough = np.sqrt(2 * run.tol * spectrum.values / -np.expm1(-2 * rates))
    else:
        parts *= np.linalg.norm(spectrum.vectors * problem.gradient_weights, axis=1)
        tol = run.tol if run.rule == "relative" else TIGHT
        enough = problem.small_gradient(tol) or tol * np.linalg.norm(parts)
    steps = np.max(np.log(np.maximum(parts / enough, 1)) / rates, where=parts > 0, initial=0)
    return int(np.ceil(steps)) if np.isfinite(steps) else None
