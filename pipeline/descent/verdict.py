"""A run's status, and one line on why, with the remedy."""

import numpy as np

from pipeline.descent import remedies
from pipeline.descent.history import Trace
from pipeline.descent.models.mlp import Mlp
from pipeline.descent.optimum import NEAR_THETA
from pipeline.descent.run import Run
from pipeline.descent.stopping import Ending, norms
from pipeline.descent.theory import Theory
from pipeline.support.words import counted, short

# Where no optimum is known: the share of its scale that the gradient must be under to count as flat,
FLAT_BY_RULE = 1e-3  # when a stop rule agrees
FLAT_ALONE = 1e-6


def judge(run: Run, trace: Trace, theory: Theory | None) -> tuple[str, str]:
    steps = counted(trace.iterations, "step")
    if trace.ending >= Ending.BLEW_UP or (trace.ending == Ending.BUDGET and _is_growing(run, trace, theory)):
        return "diverged", remedies.for_diverged(run, trace, theory, steps)
    if _has_no_finite_optimum(run, trace):
        cause = (
            "the classes are separable"
            if run.problem.model.classes
            else "the loss falls for ever, as on separable classes"
        )
        return "stalled", f"{cause}, so no finite optimum exists; set model.l2, such as 0.01"
    if _is_symmetric(run, trace):
        return "stalled", "all hidden units are alike, which is a saddle; start at random with init=normal"
    if (trace.ending == Ending.RULE or run.rule == "iterations") and _is_near(run, trace):
        return "converged", _how_converged(run, trace, steps)
    if trace.ending == Ending.RULE:
        return (
            "stalled",
            f"the stop rule was met after {steps}, {_distance(run, trace)}; {remedies.for_stalled(run, theory)}",
        )
    return "max_iter", f"{_distance(run, trace)} after {steps}; {remedies.for_unfinished(run, trace, theory)}"


def _is_growing(run: Run, trace: Trace, theory: Theory | None) -> bool:
    """For a run that used its budget without blowing up."""
    if theory is not None:
        rising = trace.gap[-1] > max(trace.gap[-2], trace.gap[:-1].min() * 1.000001)
        return bool(run.lr > theory.stability_limit and rising)
    if trace.iterations < 4 or run.optimizer.stride is not None or trace.loss[-1] <= trace.loss[0]:
        return False
    rises = np.diff(trace.loss[-max(trace.iterations // 4, 4) :])
    peaks = np.array([part.max() for part in np.array_split(trace.loss[1:], 4)])
    ever_faster = rises[0] > 0 and np.all(np.diff(rises) > 0)
    return bool(
        ever_faster or (np.all(peaks[1:] > 1.5 * np.abs(peaks[:-1])) and trace.loss[-1] > 10 * abs(trace.loss[0]))
    )


def _has_no_finite_optimum(run: Run, trace: Trace) -> bool:
    problem = run.problem
    if isinstance(problem.model, Mlp):  # one wrong row would cost log 2
        return bool(problem.model.classes and not problem.l2 and trace.loss[-1] * problem.design.n < np.log(2))
    return run.optimum.separable and run.optimum.loss is None


def _is_symmetric(run: Run, trace: Trace) -> bool:
    if not isinstance(run.problem.model, Mlp):
        return False
    layer = run.problem.first_layer(trace.theta[-1])
    return not layer.any() or (len(layer) > 1 and bool(np.allclose(layer, layer[0], rtol=1e-9, atol=0)))


def _is_near(run: Run, trace: Trace) -> bool:
    if run.optimum.loss is not None:
        return run.optimum.is_near(trace.theta[-1], float(trace.loss[-1]), run.start)
    first, last = norms(trace.gradient[[0, -1]] * run.problem.gradient_weights)
    share = FLAT_BY_RULE if trace.ending == Ending.RULE else FLAT_ALONE
    return bool(last <= (run.problem.small_gradient(share) or share * first))


def _how_converged(run: Run, trace: Trace, steps: str) -> str:
    if run.optimum.separable:
        return f"no loss left after {steps}; the classes are separable, so only model.l2 makes theta unique"
    if run.optimum.loss is None:
        return f"the gradient vanished in {steps}; no optimum is known, so this may be a local one"
    if (error := _error(run, trace)) > NEAR_THETA:
        return f"at the optimum's loss after {steps}; the loss is flat there, so theta is not unique"
    return (
        f"{_off_by(error)} after {steps}"
        + "; the columns do not determine theta uniquely" * run.problem.spectrum.undetermined
    )


def _distance(run: Run, trace: Trace) -> str:
    if run.optimum.loss is None:
        return f"with no optimum known, the gradient norm is {short(trace.grad_norm[-1], 2)}"
    if run.optimum.theta is None:
        return f"the loss is {short(trace.loss[-1], 2)} where 0 is possible"
    return _off_by(_error(run, trace))


def _error(run: Run, trace: Trace) -> float:
    return max(run.optimum.errors(trace.theta[-1], run.start))


def _off_by(error: float) -> str:
    if error < 1e-4:
        return f"within {short(max(error, 1e-16), 1)} of the optimum"
    return f"{short(100 * error, 3 if error > 0.1 else 2)}% off the optimum" if error < 10 else "far from the optimum"
