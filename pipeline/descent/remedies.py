"""What would have helped a run that did not converge."""

import numpy as np

from pipeline.descent.history import Trace
from pipeline.descent.run import Run
from pipeline.descent.stopping import Ending
from pipeline.optimizers.base import Outset
from pipeline.support.arrays import norms
from pipeline.support.words import short

ILL_CONDITIONED = 1e3
STANDARDIZE = "standardize (data.standardize=true)"


def for_diverged(run: Run, trace: Trace, steps: str) -> str:
    grew = f"grew from {short(trace.curves.loss[0])} to {short(trace.curves.loss[-1])} in {steps}"
    if trace.ending == Ending.OVERFLOW:
        grew = f"or theta stopped being finite after {steps}"
    return _above_limit(run) or f"the loss {grew} at lr {short(run.optimizer.lr)}; {_lower(run)}"


def for_stalled(run: Run) -> str:
    tighten = "lower stop.tol" if run.rule.is_relative else "use stop=relative"
    cause = _slowness(run)
    return _above_limit(run) or (f"{tighten}, and {cause}" if cause else tighten)


def for_unfinished(run: Run, trace: Trace) -> str:
    if cause := _above_limit(run) or (None if run.theory else _trouble(run, trace)):
        return cause
    needed = run.theory.predicted_steps if run.theory else _extrapolated_steps(run, trace)
    if needed is not None and needed > trace.iterations:
        goal = "full accuracy needs" if not run.rule.can_be_met else "the stop rule needs"
        count = f"{round(needed, 2 - len(str(needed))):,}" if needed < 1e9 else short(needed, 2)
        remedy = "raise stop.max_iter" if needed < 2 * trace.iterations else _faster(run)
        return f"{goal} about {count} steps{'' if run.theory else ' or more'}; {remedy}"
    at_floor = trace.curves.gap[-1] <= max(run.problem.gap_floor, 1e-20 * run.problem.loss_scale)
    return "what is left is rounding, so raise stop.tol" if at_floor else _faster(run)


def _trouble(run: Run, trace: Trace) -> str | None:
    """Where more steps would not help."""
    if run.optimizer.finds_its_rate:
        return None
    decays = trace.iterations // run.optimizer.decay_steps if run.optimizer.schedule == "step" else 0
    if decays and run.optimizer.decay**decays < 1e-9:
        return "the rate has decayed to nothing, so raise optimizer.decay_steps or stop.tol"
    if trace.curves.loss[-1] > trace.curves.loss[0] + 1e-12 * run.problem.loss_scale:
        return f"the loss ended above its start at lr {short(run.optimizer.lr)}; {_lower(run)}"
    shrinking = _shrinking(trace)
    rises = np.any(np.diff(trace.curves.loss[-max(trace.iterations // 4, 2) :]) > 1e-12 * run.problem.loss_scale)
    # These two can hop between two points of the same loss for ever.
    hops = run.optimizer.jitters and trace.curves.grad_norm[-1] < trace.curves.grad_norm[0] / 2
    if (rises and shrinking > 0.5) or (hops and shrinking > 0.99):
        decay = (
            " or let it decay (optimizer.schedule=step)"
            if run.optimizer.schedule == "constant"
            else " or let it decay for longer"
        )
        return f"theta still jitters, so lower lr{decay}" + _and_standardize(run)
    return None


def _above_limit(run: Run) -> str | None:
    if run.theory is None or run.optimizer.lr < run.theory.stability_limit:
        return None
    limit = run.theory.stability_limit
    digits = next((count for count in range(3, 12) if short(run.optimizer.lr, count) != short(limit, count)), 3)
    place = "above" if run.optimizer.lr > limit else "at"
    rate = short(run.optimizer.lr, max(digits, 6))
    return f"lr {rate} is {place} the stability limit {short(limit, digits)}; {_lower(run)}"


def _lower(run: Run) -> str:
    return "lower it or use optimizer.lr=auto" + _and_standardize(run)


def _slowness(run: Run) -> str | None:
    return _raise_rate(run, if_under=0.01) or _conditioning(run) or _raise_rate(run, if_under=0.5)


def _raise_rate(run: Run, if_under: float) -> str | None:
    safe = run.optimizer.at_safe_rate(Outset(run.problem, run.start, run.rule.max_iter)).lr
    if run.optimizer.finds_its_rate or run.optimizer.lr >= if_under * safe:
        return None
    needs_decay = run.optimizer.batch_size or run.optimizer.jitters
    return "use optimizer.lr=auto, which starts higher and decays" if needs_decay else f"raise lr to {short(safe)}"


def _faster(run: Run) -> str:
    return _slowness(run) or "raise stop.max_iter" + (f", or {_switch(run)}" if _switch(run) else "")


def _switch(run: Run) -> str | None:
    if run.optimizer.name == "barzilai_borwein":
        return None
    return "switch to optimizer=barzilai_borwein" + (" on all rows" if run.optimizer.batch_size else "")


def _and_standardize(run: Run) -> str:
    return f", and {STANDARDIZE}" if run.problem.needs_standardizing else ""


def _conditioning(run: Run) -> str | None:
    condition = run.problem.condition
    if condition < ILL_CONDITIONED or not run.problem.convex:
        return None
    remedy = STANDARDIZE if run.problem.needs_standardizing else _switch(run) if condition < 1e9 else None
    return f"{remedy or 'use fewer features or set model.l2'}, as the condition number is {short(condition, 2)}"


def _shrinking(trace: Trace) -> float:
    """The longest gradient of the run's last quarter, over that of the quarter before."""
    quarter = max(trace.iterations // 4, 1)
    return float(trace.curves.grad_norm[-quarter:].max() / trace.curves.grad_norm[-2 * quarter : -quarter].max())


def _extrapolated_steps(run: Run, trace: Trace) -> int | None:
    """If the gradient went on shrinking as it did at the end."""
    size, shrinking = trace.curves.grad_norm[-1], _shrinking(trace)
    enough = run.rule.threshold(run.problem, trace.gradient[0])
    if run.rule.is_relative:
        size = norms(trace.gradient[-1] * run.problem.gradient_weights)
    if run.rule.name == "loss_change" or not (0 < shrinking < 0.99 and 0 < enough < size):
        return None
    return trace.iterations + int(max(trace.iterations // 4, 1) * np.log(enough / size) / np.log(shrinking))
