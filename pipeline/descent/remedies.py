"""What would have helped a run that did not converge."""

import numpy as np

from pipeline.descent.history import Trace
from pipeline.descent.optimizers.adaptive import Adam, RmsProp
from pipeline.descent.optimizers.line_search import BarzilaiBorwein, LineSearch
from pipeline.descent.problem import TIGHT
from pipeline.descent.rates import safe_rate
from pipeline.descent.run import Run
from pipeline.descent.stopping import Ending, norms
from pipeline.descent.theory import Theory
from pipeline.support.words import short

ILL_CONDITIONED = 1e3
STANDARDIZE = "standardize (data.standardize=true)"


def for_diverged(run: Run, trace: Trace, theory: Theory | None, steps: str) -> str:
    grew = f"grew from {short(trace.loss[0])} to {short(trace.loss[-1])} in {steps}"
    if trace.ending == Ending.OVERFLOW:
        grew = f"or theta stopped being finite after {steps}"
    return _above_limit(run, theory) or f"the loss {grew} at lr {short(run.lr)}; {_lower(run)}"


def for_stalled(run: Run, theory: Theory | None) -> str:
    tighten = "lower stop.tol" if run.rule == "relative" else "use stop=relative"
    cause = _slowness(run)
    return _above_limit(run, theory) or tighten + f", and {cause}" * bool(cause)


def for_unfinished(run: Run, trace: Trace, theory: Theory | None) -> str:
    if cause := _above_limit(run, theory) or (None if theory else _trouble(run, trace)):
        return cause
    needed = theory.predicted_steps if theory else _extrapolated_steps(run, trace)
    if needed is not None and needed > trace.iterations:
        goal = "full accuracy needs" if run.rule == "iterations" else "the stop rule needs"
        count = f"{round(needed, 2 - len(str(needed))):,}" if needed < 1e9 else short(needed, 2)
        remedy = "raise stop.max_iter" if needed < 2 * trace.iterations else _faster(run)
        return f"{goal} about {count} steps{'' if theory else ' or more'}; {remedy}"
    at_floor = trace.gap[-1] <= max(run.optimum.gap_floor, 1e-20 * run.problem.loss_scale)
    return "what is left is rounding, so raise stop.tol" if at_floor else _faster(run)


def _trouble(run: Run, trace: Trace) -> str | None:
    """Where more steps would not help."""
    if isinstance(run.optimizer, LineSearch):
        return None
    decays = trace.iterations // run.hyperparameters["decay_steps"] if run.schedule == "step" else 0
    if decays and run.hyperparameters["decay"] ** decays < 1e-9:
        return "the rate has decayed to nothing, so raise optimizer.decay_steps or stop.tol"
    if trace.loss[-1] > trace.loss[0] + 1e-12 * run.problem.loss_scale:
        return f"the loss ended above its start at lr {short(run.lr)}; {_lower(run)}"
    shrinking = _shrinking(trace)
    rises = np.any(np.diff(trace.loss[-max(trace.iterations // 4, 2) :]) > 1e-12 * run.problem.loss_scale)
    # These two can hop between two points of the same loss for ever.
    hops = isinstance(run.optimizer, RmsProp | Adam) and trace.grad_norm[-1] < trace.grad_norm[0] / 2
    if (rises and shrinking > 0.5) or (hops and shrinking > 0.99):
        decay = (
            " or let it decay (optimizer.schedule=step)"
            if run.schedule == "constant"
            else " or let it decay for longer"
        )
        return f"theta still jitters, so lower lr{decay}" + f", and {STANDARDIZE}" * _needs_standardizing(run)
    return None


def _above_limit(run: Run, theory: Theory | None) -> str | None:
    if theory is None or run.lr < theory.stability_limit:
        return None
    limit = theory.stability_limit
    digits = next((count for count in range(3, 12) if short(run.lr, count) != short(limit, count)), 3)
    place = "above" if run.lr > limit else "at"
    return f"lr {short(run.lr, max(digits, 6))} is {place} the stability limit {short(limit, digits)}; {_lower(run)}"


def _lower(run: Run) -> str:
    return "lower it or use optimizer.lr=auto" + f", and {STANDARDIZE}" * _needs_standardizing(run)


def _slowness(run: Run) -> str | None:
    return _raise_rate(run, if_under=0.01) or _conditioning(run) or _raise_rate(run, if_under=0.5)


def _raise_rate(run: Run, if_under: float) -> str | None:
    safe = safe_rate(run.optimum, run.optimizer, run.start, run.batch_size, run.momentum)
    if isinstance(run.optimizer, LineSearch) or run.lr >= if_under * safe:
        return None
    needs_decay = run.batch_size or isinstance(run.optimizer, RmsProp | Adam)
    return "use optimizer.lr=auto, which starts higher and decays" if needs_decay else f"raise lr to {short(safe)}"


def _faster(run: Run) -> str:
    return _slowness(run) or "raise stop.max_iter" + (f", or {_switch(run)}" if _switch(run) else "")


def _switch(run: Run) -> str | None:
    if isinstance(run.optimizer, BarzilaiBorwein):
        return None
    return "switch to optimizer=barzilai_borwein" + " on all rows" * bool(run.batch_size)


def _needs_standardizing(run: Run) -> bool:
    design = run.problem.design
    return not design.standardized and bool(design.column_sizes.max() > 4 * design.column_sizes.min())


def _conditioning(run: Run) -> str | None:
    condition = run.problem.spectrum.condition
    if condition < ILL_CONDITIONED or not run.problem.model.convex:
        return None
    remedy = STANDARDIZE if _needs_standardizing(run) else _switch(run) if condition < 1e9 else None
    return f"{remedy or 'use fewer features or set model.l2'}, as the condition number is {short(condition, 2)}"


def _shrinking(trace: Trace) -> float:
    """The longest gradient of the run's last quarter, over that of the quarter before."""
    quarter = max(trace.iterations // 4, 1)
    return float(trace.grad_norm[-quarter:].max() / trace.grad_norm[-2 * quarter : -quarter].max())


def _extrapolated_steps(run: Run, trace: Trace) -> int | None:
    """If the gradient went on shrinking as it did at the end."""
    size, enough, shrinking = trace.grad_norm[-1], run.tol, _shrinking(trace)
    if run.rule != "gradient":
        size = norms(trace.gradient[-1] * run.problem.gradient_weights)
        enough = run.problem.small_gradient(run.tol if run.rule == "relative" else TIGHT)
    if run.rule == "loss_change" or not (0 < shrinking < 0.99 and 0 < enough < size):
        return None
    return trace.iterations + int(max(trace.iterations // 4, 1) * np.log(enough / size) / np.log(shrinking))
