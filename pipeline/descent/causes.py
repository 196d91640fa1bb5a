"""Why a run did not converge, in words."""

import numpy as np

from pipeline.descent.history import Trace
from pipeline.descent.run import Run
from pipeline.descent.stopping import Ending
from pipeline.problems.problem import TIGHT
from pipeline.support.words import rounded_up, short

ILL_CONDITIONED = 1e3  # from this condition number, it is named as a cause
FAR_TOO_SLOW = 0.05  # as a share of the safe rate
SPENT_RATE = 1e-9  # the share of its first value at which a rate has decayed to nothing


def of_divergence(run: Run, trace: Trace) -> str:
    first, last = trace.curves.loss[[0, -1]] + run.problem.offset
    grew = f"grew from {short(first)} to {short(last)} by step {trace.iterations:,}"
    if trace.ending == Ending.OVERFLOW:
        grew = f"or theta stopped being finite after step {trace.iterations:,}"
    at_its_rate = f" at lr {short(run.optimizer.lr)}" if "lr" in run.optimizer.declared_keys() else ""
    return _above_limit(run) or f"the loss {grew}{at_its_rate}"


def of_trouble(run: Run, trace: Trace) -> str:
    """What went wrong, where more steps would not help. Else it is empty."""
    optimizer, loss, noise = run.optimizer, trace.curves.loss, TIGHT * abs(trace.curves.loss[0])
    if run.theory or optimizer.finds_its_rate or trace.iterations < 2:
        return _above_limit(run)
    if optimizer.schedule == "step" and optimizer.decay ** (trace.iterations // optimizer.decay_steps) < SPENT_RATE:
        return "the rate has decayed to nothing"
    if loss[-1] > loss[0] + noise:
        return f"the loss ended above its start at lr {short(optimizer.lr)}"
    rises = np.any(np.diff(loss[-max(trace.iterations // 4, 2) :]) > noise)
    hops = optimizer.jitters and trace.curves.grad_norm[-1] < trace.curves.grad_norm[0] / 2  # between equal losses
    if _shrinking(trace) <= (0.5 if rises else 0.99 if hops else np.inf):
        return ""
    # Hops shrink with the rate, so a gradient that has outlasted its decay belongs to a theta that stands still.
    before, last = optimizer.rates(np.array([0.5, 1]) * (trace.iterations - 1), np.array(run.rule.max_iter))
    return "the rate decayed too soon" if not rises and last < before / 2 else "theta still jitters"


def of_slowness(run: Run, trace: Trace) -> str:
    facts, needed = [], run.theory.predicted_steps if run.theory else extrapolated_steps(run, trace)
    if trace.ending == Ending.BUDGET and needed is not None and needed > trace.iterations:
        count = rounded_up(needed, 2)
        goal = "the stop rule needs" if run.rule.can_be_met else "full accuracy needs"
        about = f"{count:,.0f}" if count < 1e9 else short(count)
        facts.append(f"{goal} about {about} steps" + ("" if run.theory else " or more"))
    if has_far_too_low_a_rate(run):
        facts.append(f"lr {short(run.optimizer.lr)} is far below the safe rate {short(run.safe_rate, 2)}")
    if run.problem.convex and run.problem.condition >= ILL_CONDITIONED:
        facts.append(f"the condition number is {short(run.problem.condition, 2)}")
    return ", and ".join(facts)


def has_far_too_low_a_rate(run: Run) -> bool:
    return not run.optimizer.finds_its_rate and run.optimizer.lr < FAR_TOO_SLOW * run.safe_rate


def extrapolated_steps(run: Run, trace: Trace) -> int | None:
    """If the gradient went on shrinking as it did at the end."""
    if not run.rule.watches_gradient or trace.iterations < 2:
        return None
    size = run.problem.steepness(trace.gradient[-1]) if run.rule.is_relative else trace.curves.grad_norm[-1]
    enough, shrinking = run.rule.threshold(run.problem, trace.gradient[0]), _shrinking(trace)
    if not (0 < shrinking < 0.99 and 0 < enough < size):
        return None
    return trace.iterations + int(np.ceil(max(trace.iterations // 4, 1) * np.log(enough / size) / np.log(shrinking)))


def _above_limit(run: Run) -> str:
    lr = run.optimizer.lr
    if run.theory is None or lr < (limit := run.theory.stability_limit):
        return ""
    digits = next((count for count in range(3, 12) if short(lr, count) != short(limit, count)), 3)
    place = "above" if lr > limit else "at"
    return f"lr {short(lr, max(digits, 6))} is {place} the stability limit {short(limit, digits)}"


def _shrinking(trace: Trace) -> float:
    """The longest gradient of the run's last quarter, over that of the quarter before."""
    quarter, lengths = max(trace.iterations // 4, 1), trace.curves.grad_norm
    return float(lengths[-quarter:].max() / lengths[-2 * quarter : -quarter].max())
