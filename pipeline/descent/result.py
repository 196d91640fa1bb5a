"""What a finished run amounts to, as plain data in the user's units."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from pipeline.descent.history import HELD_OUT_CURVES, Trace, path_steps
from pipeline.descent.run import Run
from pipeline.descent.verdict import disproves_optimum, judge
from pipeline.support.arrays import Array

ACCURACY_LEVELS = 10.0 ** -np.arange(1, 11)  # of the gap, as shares of what the features have to explain


@dataclass(frozen=True)
class History:
    """The curves have every step. Theta and the gradient have those in `step`."""

    loss: Array
    grad_norm: Array
    step: Array
    theta: Array
    gradient: Array
    gap: Array | None = None  # where an optimum is known
    evals: Array | None = None  # the passes over the rows up to each step, where they are not one a step
    val_loss: Array | None = None  # where such rows are held out, and their loss stays finite
    test_loss: Array | None = None

    def arrays(self) -> dict[str, Array]:
        return {name: array for name, array in vars(self).items() if array is not None}


NO_HISTORY = History(*[np.empty(0)] * 5)


@dataclass(frozen=True)
class Result:
    status: str
    reason: str
    theta: dict[str, float] = field(default_factory=dict)
    optimum: list[float] | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    history: History = NO_HISTORY
    whole_path: Array | None = None  # theta at every step, where it was asked for
    reached: list[float] = field(default_factory=list)  # gradient evaluations to get under each level for good

    @property
    def steps(self) -> int:
        return len(self.history.loss) - 1


def conclude(run: Run, trace: Trace, scores: Mapping[str, float]) -> Result:
    """The scores are those of the theta to which the trace returns."""
    status, reason = judge(run, trace, scores)
    if status == "diverged" and trace.best:  # it keeps nothing, as one that blew up does not
        trace = replace(trace, best=None)
        scores = {name: value for name, (value,) in run.problem.scores(trace.theta[-1:]).items()}
    trace = trace.returned
    problem, optimum, curves = run.problem, run.problem.optimum_near(trace.theta[-1]), trace.curves
    path, steps = problem.to_user(trace.theta), path_steps(trace.iterations, problem.size)
    kept = np.searchsorted(trace.steps, steps) if run.whole_path else slice(None)  # a slice copies nothing
    loss = curves.loss + problem.offset
    disproved = disproves_optimum(run, trace)
    gap = None if optimum.loss is None or disproved else curves.gap
    evals = None if np.array_equal(curves.gradient_evals, np.arange(len(loss))) else curves.gradient_evals
    held_out = {name: one for name, one in curves.known().items() if name in HELD_OUT_CURVES and np.isfinite(one).all()}
    metrics = {
        "final_loss": loss[-1],
        **({} if gap is None else {"final_gap": gap[-1], "gap_scale": problem.gap_scale}),
        **({"loss_scale": problem.loss_scale or abs(loss[0])} if gap is None else {}),
        "iterations": trace.iterations,
        "best_step": trace.best and trace.best.step,
        "converged": status == "converged",
        "grad_norm": curves.grad_norm[-1],
        "gradient_evals": curves.gradient_evals[-1],
        "loss_evals": curves.loss_evals[-1],
        **run.optimizer.metrics(),
        **problem.metrics(),
        **(vars(run.theory) if run.theory else {}),
        **(scores if status != "diverged" else {}),
    }
    spent = curves.gradient_evals
    reached = [] if gap is None or status == "diverged" else costs_to_reach(gap, spent, problem.gap_scale)
    if status == "converged":
        metrics["evals_to_converge"] = reached[-1] if len(reached) == len(ACCURACY_LEVELS) else spent[-1]
    return Result(
        status,
        reason,
        dict(zip(problem.names, path[-1].tolist(), strict=True)),
        None if optimum.theta is None or gap is None else problem.to_user(optimum.theta).tolist(),
        {name: float(value) for name, value in metrics.items() if value is not None and np.isfinite(float(value))},
        History(loss, curves.grad_norm, steps, path[kept], trace.gradient[kept], gap, evals, **held_out),
        path if run.whole_path else None,
        reached,
    )


def whole_if_so(cost: float) -> float:
    """A cost may be a fraction of a pass. Records hold a whole one as an integer."""
    return int(cost) if float(cost).is_integer() else float(cost)


def costs_to_reach(gap: Array, evals: Array, scale: float) -> list[float]:
    """For each accuracy that a run reached, the cost after which its gap stayed within it."""
    worst_ahead = np.maximum.accumulate(gap[::-1])  # from the last step backwards, so rising
    counts = np.searchsorted(worst_ahead, scale * ACCURACY_LEVELS, side="right")
    return [whole_if_so(evals[-count]) for count in counts if count]
