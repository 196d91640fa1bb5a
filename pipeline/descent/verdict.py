"""A run's status, and one line on why, with the remedy."""

import numpy as np

from pipeline.descent import remedies
from pipeline.descent.history import Trace
from pipeline.descent.run import Run
from pipeline.descent.stopping import Ending
from pipeline.support.arrays import norms
from pipeline.support.words import counted, short

NEAR_PREDICTIONS, NEAR_THETA = 0.01, 0.05
FLAT_BOTTOM = 1e-12  # a gap that is as good as none, as a share of the loss at theta = 0
# Where no optimum is known: the share of its scale that the gradient must be under to count as flat,
FLAT_BY_RULE = 1e-3  # when a stop rule agrees
FLAT_ALONE = 1e-6


def judge(run: Run, trace: Trace) -> tuple[str, str]:
    steps = counted(trace.iterations, "step")
    if trace.ending >= Ending.BLEW_UP or (trace.ending == Ending.BUDGET and _is_growing(run, trace)):
        return "diverged", remedies.for_diverged(run, trace, steps)
    if dead_end := run.problem.dead_end(trace.theta[-1], trace.curves.loss[-1]):
        return "stalled", dead_end
    if (trace.ending == Ending.RULE or not run.rule.can_be_met) and _is_near(run, trace):
        return "converged", _how_converged(run, trace, steps)
    if trace.ending == Ending.RULE:
        return (
            "stalled",
            f"the stop rule was met after {steps}, {_distance(run, trace)}; {remedies.for_stalled(run)}",
        )
    return "max_iter", f"{_distance(run, trace)} after {steps}; {remedies.for_unfinished(run, trace)}"


def _is_growing(run: Run, trace: Trace) -> bool:
    """For a run that used its budget without blowing up."""
    if run.theory is not None:
        rising = trace.curves.gap[-1] > max(trace.curves.gap[-2], trace.curves.gap[:-1].min() * 1.000001)
        return bool(run.optimizer.lr > run.theory.stability_limit and rising)
    if trace.iterations < 4 or run.optimizer.normalizes or trace.curves.loss[-1] <= trace.curves.loss[0]:
        return False
    rises = np.diff(trace.curves.loss[-max(trace.iterations // 4, 4) :])
    peaks = np.array([part.max() for part in np.array_split(trace.curves.loss[1:], 4)])
    ever_faster = rises[0] > 0 and np.all(np.diff(rises) > 0)
    return bool(
        ever_faster
        or (np.all(peaks[1:] > 1.5 * np.abs(peaks[:-1])) and trace.curves.loss[-1] > 10 * abs(trace.curves.loss[0]))
    )


def _is_near(run: Run, trace: Trace) -> bool:
    problem, optimum = run.problem, run.problem.optimum
    if optimum.loss is not None:
        gap = (trace.curves.loss[-1] - optimum.loss) / (problem.loss_scale or 1.0)
        if optimum.theta is None:
            return bool(gap <= NEAR_PREDICTIONS**2)
        if not problem.hessian and gap <= FLAT_BOTTOM:
            return True  # a piecewise loss can have a flat bottom, all of it optimal
        predictions, weights = problem.errors(trace.theta[-1], run.start)
        return predictions <= NEAR_PREDICTIONS and weights <= NEAR_THETA
    first, last = norms(trace.gradient[[0, -1]] * run.problem.gradient_weights)
    share = FLAT_BY_RULE if trace.ending == Ending.RULE else FLAT_ALONE
    return bool(last <= (run.problem.small_gradient(share) or share * first))


def _how_converged(run: Run, trace: Trace, steps: str) -> str:
    if run.problem.optimum.loss is not None and run.problem.optimum.theta is None:
        return f"no loss left after {steps}; the classes are separable, so only model.l2 makes theta unique"
    if run.problem.optimum.loss is None:
        return f"the gradient vanished in {steps}; no optimum is known, so this may be a local one"
    if (error := _error(run, trace)) > NEAR_THETA:
        return f"at the optimum's loss after {steps}; the loss is flat there, so theta is not unique"
    note = "; the columns do not determine theta uniquely" if run.problem.is_undetermined else ""
    return f"{_off_by(error)} after {steps}{note}"


def _distance(run: Run, trace: Trace) -> str:
    if run.problem.optimum.loss is None:
        return f"with no optimum known, the gradient norm is {short(trace.curves.grad_norm[-1], 2)}"
    if run.problem.optimum.theta is None:
        return f"the loss is {short(trace.curves.loss[-1], 2)} where 0 is possible"
    return _off_by(_error(run, trace))


def _error(run: Run, trace: Trace) -> float:
    return max(run.problem.errors(trace.theta[-1], run.start))


def _off_by(error: float) -> str:
    if error < 1e-4:
        return f"within {short(max(error, 1e-16), 1)} of the optimum"
    return f"{short(100 * error, 3 if error > 0.1 else 2)}% off the optimum" if error < 10 else "far from the optimum"
