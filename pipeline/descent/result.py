"""What a finished run amounts to, as plain data in the user's units."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field

import numpy as np

from pipeline.descent.design import Design
from pipeline.descent.history import Trace, path_steps
from pipeline.descent.models import Model
from pipeline.descent.objective import blocks_for
from pipeline.descent.rows import Array, Rows, total
from pipeline.descent.run import Run
from pipeline.descent.theory import theory_of
from pipeline.descent.verdict import judge

ACCURACY_LEVELS = 10.0 ** -np.arange(1, 11)  # of the gap, as shares of the gap at theta = 0


@dataclass(frozen=True)
class Result:
    status: str
    reason: str
    theta: dict[str, float] = field(default_factory=dict)
    optimum: list[float] | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    history: dict[str, Array] = field(default_factory=dict)  # loss, gap and grad_norm whole; the rest at `step`
    whole_path: Array | None = None  # theta at every step, where it was asked for
    reached: list[int] = field(default_factory=list)  # gradient evaluations to get under each level for good


def conclude(run: Run, trace: Trace, names: Sequence[str], scored: dict[str, float]) -> Result:
    problem, optimum, theory = run.problem, run.optimum, theory_of(run)
    status, reason = judge(run, trace, theory)
    path = problem.to_user(trace.theta)
    steps = path_steps(trace.iterations, problem.size)
    kept = np.searchsorted(trace.steps, steps)
    history = {"loss": trace.loss, "grad_norm": trace.grad_norm}
    history |= {"step": steps, "theta": path[kept], "gradient": trace.gradient[kept]}
    metrics = {
        "final_loss": trace.loss[-1],
        "final_gap": trace.gap[-1],
        "iterations": trace.iterations,
        "converged": status == "converged",
        "grad_norm": trace.grad_norm[-1],
        "lr": run.lr,
        **{name: run.hyperparameters.get(name) for name in ("decay_steps", "eps")},
        "gradient_evals": trace.gradient_evals[-1],
        "loss_evals": trace.loss_evals[-1],
        "delta": getattr(problem.model, "delta", None),
        "condition_number": problem.spectrum.condition if problem.model.quadratic else None,
        **(asdict(theory) if theory else {}),
        **(scored if status != "diverged" else {}),
    }
    reached = []
    if optimum.loss is not None:
        history["gap"] = trace.gap
        reached = _reached(run, trace) if status != "diverged" else []
    if status == "converged":
        metrics["evals_to_converge"] = reached[-1] if len(reached) == len(ACCURACY_LEVELS) else trace.gradient_evals[-1]
    return Result(
        status,
        reason,
        dict(zip(names, path[-1].tolist(), strict=True)),
        None if optimum.theta is None else problem.to_user(optimum.theta).tolist(),
        {name: float(value) for name, value in metrics.items() if value is not None and np.isfinite(float(value))},
        history,
        path if run.whole_path else None,
        reached,
    )


def scores(model: Model, theta: Array, design: Design, test: Sequence[Rows]) -> dict[str, Array]:
    """Accuracy or R squared of each theta, on the training rows and on any held-out ones."""

    def misfit(theta: Array, rows: Rows) -> tuple[Array]:
        errors = model.predict(theta, rows) - rows.y
        return (np.count_nonzero(errors, axis=-1) if model.classes else np.vecdot(errors, errors),)

    def score(blocks: Sequence[Rows], y: Array) -> Array:
        (misfits,) = total(misfit, theta, blocks)
        if model.classes:
            return (len(y) - misfits) / len(y)
        return 1 - misfits / (len(y) * y.var() if y.min() < y.max() else np.nan)

    name = "accuracy" if model.classes else "r2"
    found = {name: score(design.blocks if model.classes else blocks_for(model, design), design.y)}
    return found | ({f"test_{name}": score(test, np.concatenate([rows.y for rows in test]))} if test else {})


def _reached(run: Run, trace: Trace) -> list[int]:
    assert run.optimum.loss is not None
    scale = float(run.problem.origin.loss) - run.optimum.loss
    if not scale > 1e-6 * run.problem.loss_scale:  # zero is already optimal
        scale = run.problem.loss_scale or trace.gap[0]
    worst_ahead = np.maximum.accumulate(trace.gap[::-1])  # from the last step backwards, so rising
    counts = np.searchsorted(worst_ahead, scale * ACCURACY_LEVELS, side="right")
    return [int(trace.gradient_evals[-count]) for count in counts if count]
