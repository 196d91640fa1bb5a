"""A run's status, and one line on why, with the remedy."""

from collections.abc import Mapping

import numpy as np

from pipeline.descent import causes, remedies
from pipeline.descent.accuracy import Accuracy
from pipeline.descent.best import Best
from pipeline.descent.history import Trace
from pipeline.descent.probes import falls_without_bound, false_bottom
from pipeline.descent.run import Run
from pipeline.descent.stopping import Ending
from pipeline.problems.problem import TIGHT
from pipeline.support.words import counted, short

# Where no optimum is known: the share of its scale that the gradient must be under to count as flat,
FLAT_BY_RULE = 1e-3  # when a stop rule agrees
FLAT_ALONE = 1e-6
TRAPPED = 1e-8  # and where one is known, but lies elsewhere
DISPROOF = 1e4  # how many times its rounding a loss must be below the optimum's
OVERFIT, GOOD_FIT = 0.2, 0.8  # how far the held-out score must be below the training rows', and how high that must be
CLEARLY_OFF = 1e-3
BARELY = 1e-4  # a change in the loss, as a share of it
TOO_SOON = 0.01  # the share by which the optimum's validation loss must beat the one that was kept


def judge(run: Run, trace: Trace, scores: Mapping[str, float]) -> tuple[str, str]:
    problem, steps = run.problem, counted(trace.iterations, "step")
    if _is_unbounded(run, trace):
        fell = f"the loss fell to {short(trace.curves.loss[-1])} in {steps}"
        return "diverged", f"{fell}, and goes on falling without bound; this loss has no minimum to find that way"
    was_cut_short = trace.ending == Ending.BUDGET or run.rule.keeps_best or run.rule.knows_best
    if trace.ending >= Ending.BLEW_UP or (was_cut_short and _is_growing(run, trace)):
        return "diverged", _reason(causes.of_divergence(run, trace), remedies.to_converge(run, trace, went_wrong=True))
    if disproves_optimum(run, trace):
        below = f"the loss went below the optimum that was solved for, {problem.optimum.loss:.6g}"
        return "stalled", f"{below}, so {problem.if_disproved}"
    if run.rule.knows_best and trace.ending == Ending.RULE:
        return "early_stop", f"it took the {steps} of stop.best_step"
    obstacle = problem.obstacle(trace.theta[-1], trace.curves.loss[-1])
    # Stopping early needs no finite optimum.
    if trace.best and not (obstacle and (obstacle.is_saddle or trace.ending == Ending.BUDGET)):
        return _at_its_best(run, trace, trace.best, steps)
    if obstacle:
        remedy = remedies.from_another_start(run) if obstacle.is_saddle else remedies.for_a_finite_optimum(run)
        return "stalled", _reason(obstacle.cause, remedy)
    if problem.optimum.loss is None:
        return _without_optimum(run, trace, scores, steps)
    accuracy = Accuracy.of(run, trace)
    # Under the automatic rule, the promise is half the digits of the tolerance.
    kept_promise = run.has_automatic_rule and (accuracy.within(run.rule.tol**0.5) or _rests_at_bottom(run, accuracy))
    if accuracy.is_near and (trace.ending == Ending.RULE or not run.rule.can_be_met or kept_promise):
        return "converged", _how_converged(run, trace, accuracy, steps)
    is_flat = problem.steepness(trace.gradient[-1]) <= problem.small_gradient(TRAPPED)
    if is_flat and not (problem.convex or accuracy.is_near):
        cause = f"the gradient vanished in {steps}, {_trap(run, trace)}"
        return "stalled", _reason(cause, remedies.from_another_start(run))
    return _unconverged(run, trace, str(accuracy), steps)


def _at_its_best(run: Run, trace: Trace, best: Best, steps: str) -> tuple[str, str]:
    loss, step = trace.curves.loss, int(best.step)
    if not np.isfinite(best.val_loss):
        return "stalled", f"the validation loss was never finite in {steps}, so theta is the start"
    if not step:
        cause = f"the validation loss did not fall below its start in {steps}, so theta is the start"
        if abs(loss[-1] - loss[0]) <= BARELY * abs(loss[0]):
            return _status(trace), _reason(f"{cause}; the training loss barely moved", remedies.dependable(run))
        doubt = "the steps are too long, or the training rows teach nothing that holds on others"
        return _status(trace), _reason(f"{cause}; {doubt}", remedies.for_shorter_steps(run))
    if step == trace.iterations:
        return "max_iter", _reason(f"the validation loss was still falling after {steps}", remedies.to_go_on(run))
    kept = f"the validation loss was lowest at step {step:,} of {trace.iterations:,}, and that theta is kept"
    if trace.ending == Ending.BUDGET:
        return "max_iter", _reason(f"{kept}, but stop.patience had not run out", remedies.to_go_on(run))
    at_optimum = run.problem.metrics().get("optimum_val_loss", np.inf)
    if at_optimum < best.val_loss - TOO_SOON * abs(best.val_loss):
        cause = f"{kept}; that was too soon, as it is {best.val_loss:.4g} there and {at_optimum:.4g} at the optimum"
        return "early_stop", _reason(cause, remedies.against_swings(run))
    if loss[-1] > loss[step] + TIGHT * abs(loss[0]) and not run.optimizer.is_noisy:
        cause = f"{kept}; the training loss rose too, so it may have stopped on a swing"
        return "early_stop", _reason(cause, remedies.against_swings(run))
    return "early_stop", kept


def _trap(run: Run, trace: Trace) -> str:
    problem = run.problem
    if place := false_bottom(problem, trace.end, problem.gap_scale):
        return f"but at {place}"
    return f"but at a local minimum or on a plateau, {short(trace.curves.gap[-1])} above the optimum's loss"


def disproves_optimum(run: Run, trace: Trace) -> bool:
    problem, lowest = run.problem, run.problem.optimum.loss
    if lowest is None or problem.hessian:
        return False
    return bool(trace.curves.loss.min() < lowest - DISPROOF * problem.gap_floor)


def _without_optimum(run: Run, trace: Trace, scores: Mapping[str, float], steps: str) -> tuple[str, str]:
    gradient = f"the gradient norm is {short(trace.curves.grad_norm[-1], 2)}"
    if run.problem.convex:  # a small gradient proves nothing, as its valley may be long and flat
        likely = "" if run.problem.is_bounded_below else ", as happens where a loss has kinks"
        return _unconverged(run, trace, f"no optimum could be certified{likely}, and {gradient}", steps)
    if _came_to_rest(run, trace):
        return _at_rest(run, trace, f"the gradient vanished in {steps}")
    for name, held_out in scores.items():
        rows, _, kind = name.partition("_")
        if rows in ("val", "test") and (fitted := scores.get(kind, 0)) > max(held_out + OVERFIT, GOOD_FIT):
            cause = f"it overfits after {steps}: {name} is {held_out:.2f}, against {fitted:.2f} on the training rows"
            return _status(trace), _reason(cause, remedies.against_overfitting(run))
    return _unconverged(run, trace, f"with no optimum known, {gradient}", steps)


def _came_to_rest(run: Run, trace: Trace) -> bool:
    """Its gradient is small beside both the problem's scale and its own first one, as either may be huge."""
    problem, share = run.problem, FLAT_BY_RULE if trace.ending == Ending.RULE else FLAT_ALONE
    first, last = problem.steepness(trace.gradient[0]), problem.steepness(trace.gradient[-1])
    flat = max(
        min(problem.small_gradient(share) or np.inf, share * first), problem.small_gradient(run.asked.automatic_tol)
    )
    return (trace.ending == Ending.RULE or not run.rule.can_be_met) and last <= flat


def _at_rest(run: Run, trace: Trace, vanished: str) -> tuple[str, str]:
    fall = trace.curves.loss[0] - trace.curves.loss[-1]
    if fall < -TIGHT * abs(trace.curves.loss[0]):
        return "stalled", _reason(f"{vanished}, but above the loss at the start", remedies.dependable(run))
    if place := false_bottom(run.problem, trace.end, fall):
        return "stalled", _reason(f"{vanished}, but at {place}", remedies.from_another_start(run))
    return "converged", f"{vanished}; no optimum is known, so this may be a local one"


def _unconverged(run: Run, trace: Trace, distance: str, steps: str) -> tuple[str, str]:
    was_met = trace.ending == Ending.RULE
    ending = f"the stop rule was met after {steps}, {distance}" if was_met else f"{distance} after {steps}"
    trouble = causes.of_trouble(run, trace)
    remedy = remedies.to_converge(run, trace, went_wrong=bool(trouble))
    return _status(trace), _reason("; ".join(filter(None, [ending, trouble or causes.of_slowness(run, trace)])), remedy)


def _status(trace: Trace) -> str:
    return "stalled" if trace.ending == Ending.RULE else "max_iter"


def _reason(cause: str, remedy: remedies.Overrides) -> str:
    return f"{cause}; try {' '.join(f'{key}={value}' for key, value in remedy.items())}" if remedy else cause


def _rests_at_bottom(run: Run, accuracy: Accuracy) -> bool:
    return accuracy.at_bottom and accuracy.gap <= run.rule.tol


def _how_converged(run: Run, trace: Trace, accuracy: Accuracy, steps: str) -> str:
    if run.problem.optimum.theta is None and run.problem.optimum.is_stated:
        return f"at the stated minimum after {steps}"
    if run.problem.optimum.theta is None:
        return f"no loss left after {steps}; the classes are separable, so only model.l2 makes theta unique"
    if accuracy.at_bottom and not accuracy.within(CLEARLY_OFF):
        return f"at the optimum's loss after {steps}; the loss is flat there, so other thetas do as well"
    return "; ".join(filter(None, [f"{accuracy} after {steps}", run.problem.caveat(trace.theta[-1])]))


def _is_unbounded(run: Run, trace: Trace) -> bool:
    problem, loss = run.problem, trace.curves.loss
    has_minimum = problem.optimum.loss is not None and not disproves_optimum(run, trace)
    if problem.is_bounded_below or has_minimum or loss[-1] >= loss[0]:
        return False
    if problem.optimum.is_unbounded or trace.ending >= Ending.BLEW_UP:
        return True
    return falls_without_bound(problem, trace.end, trace.theta[len(trace.theta) // 2 - 1])


def _is_growing(run: Run, trace: Trace) -> bool:
    """For a run that was cut short without blowing up."""
    loss, gap = trace.curves.loss, trace.curves.gap
    if run.theory is not None:
        return bool(run.optimizer.lr > run.theory.stability_limit and gap[-1] > max(gap[-2], gap[:-1].min() * 1.000001))
    if trace.iterations < 4 or run.optimizer.normalizes or loss[-1] <= loss[0]:
        return False
    rises = np.diff(loss[-max(trace.iterations // 4, 4) :])
    peaks = np.array([part.max() for part in np.array_split(loss[1:], 4)])
    ever_faster = rises[0] > 0 and np.all(np.diff(rises) > 0)
    return bool(ever_faster or (np.all(peaks[1:] > 1.5 * np.abs(peaks[:-1])) and loss[-1] > 10 * abs(loss[0])))
