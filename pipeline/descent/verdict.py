"""A run's status, and one line on why, with the remedy."""

import numpy as np

from pipeline.descent.history import Trace
from pipeline.descent.optimizers.line_search import BarzilaiBorwein, LineSearch
from pipeline.descent.rates import safe_rate
from pipeline.descent.run import Run
from pipeline.descent.stopping import Ending, norms
from pipeline.descent.theory import TIGHT, Theory
from pipeline.words import counted, short

# Where no optimum is known: the share of its scale that the gradient must be under to count as flat,
FLAT_BY_RULE = 1e-3  # when a stop rule agrees
FLAT_ALONE = 1e-6
ILL_CONDITIONED = 1e3


def judge(run: Run, trace: Trace, theory: Theory | None) -> tuple[str, str]:
    optimum, steps = run.optimum, counted(trace.iterations, "step")
    if trace.ending >= Ending.BLEW_UP or (trace.ending == Ending.BUDGET and _is_growing(run, trace, theory)):
        return "diverged", _why_diverged(run, trace, theory, steps)
    if optimum.separable and optimum.loss is None:
        return "stalled", "the classes are separable, so no finite optimum exists; set model.l2, such as 0.01"
    if _is_symmetric(run, trace):
        return "stalled", "all hidden units are alike, which is a saddle; start at random with init=normal"
    near = _is_near(run, trace)
    if near and (trace.ending == Ending.RULE or run.rule == "iterations"):
        if optimum.separable:
            return (
                "converged",
                f"no loss left after {steps}; the classes are separable, so only model.l2 makes theta unique",
            )
        if optimum.loss is None:
            return "converged", f"the gradient vanished in {steps}; no optimum is known, so this may be a local one"
        unique = "; the columns do not determine theta uniquely" * run.problem.spectrum.undetermined
        return "converged", f"{_distance(run, trace)} after {steps}{unique}"
    if trace.ending == Ending.RULE:
        remedy = "lower stop.tol" if run.rule == "relative" else "use stop=relative"
        cause = _above_limit(run, theory) or _conditioning(run) or remedy
        return "stalled", f"the stop rule was met after {steps}, {_distance(run, trace)}; {cause}"
    return "max_iter", f"{_distance(run, trace)} after {steps}; {_what_would_finish(run, trace, theory)}"


def _is_near(run: Run, trace: Trace) -> bool:
    if run.optimum.loss is not None:
        return run.optimum.is_near(trace.theta[-1], float(trace.loss[-1]), run.start)
    sizes = norms(trace.gradient[[0, -1]] * run.problem.gradient_weights)
    share = FLAT_BY_RULE if trace.ending == Ending.RULE else FLAT_ALONE
    return bool(sizes[1] <= share * (run.problem.gradient_scale or sizes[0]))


def _is_growing(run: Run, trace: Trace, theory: Theory | None) -> bool:
    """For a run that used its budget without blowing up."""
    if theory is not None:
        return run.lr > theory.stability_limit and trace.gap[-1] > max(trace.gap[-2], trace.gap[:-1].min() * 1.000001)
    if trace.iterations < 4 or run.optimizer.stride is not None:
        return False
    peaks = np.array([part.max() for part in np.array_split(trace.loss[1:], 4)])
    return bool(np.all(peaks[1:] > 1.5 * np.abs(peaks[:-1])) and trace.loss[-1] > 10 * abs(trace.loss[0]))


def _is_symmetric(run: Run, trace: Trace) -> bool:
    if run.problem.model.units * run.problem.design.p == run.problem.size:
        return False
    layer = run.problem.first_layer(trace.theta[-1])
    return not layer.any() or (len(layer) > 1 and bool(np.allclose(layer, layer[0], rtol=1e-9, atol=0)))


def _distance(run: Run, trace: Trace) -> str:
    if run.optimum.loss is None:
        return f"with no optimum known, the gradient norm is {short(trace.grad_norm[-1], 2)}"
    if run.optimum.theta is None:
        return f"the loss is {short(trace.loss[-1], 2)} where 0 is possible"
    error = max(run.optimum.errors(trace.theta[-1], run.start))
    if error < 1e-4:
        return f"within {short(max(error, 1e-16), 1)} of the optimum"
    return f"{short(100 * error, 3 if error > 0.1 else 2)}% off the optimum"


def _above_limit(run: Run, theory: Theory | None) -> str:
    if theory is None or run.lr < theory.stability_limit:
        return ""
    limit = theory.stability_limit
    digits = next((count for count in range(3, 12) if short(run.lr, count) != short(limit, count)), 3)
    place = "above" if run.lr > limit else "at"
    return f"lr {short(run.lr, max(digits, 6))} is {place} the stability limit {short(limit, digits)}; {_lower(run)}"


def _lower(run: Run) -> str:
    return "lower it or use optimizer.lr=auto" + ", and standardize (data.standardize=true)" * _needs_standardizing(run)


def _needs_standardizing(run: Run) -> bool:
    design = run.problem.design
    uneven = design.column_sizes.max() > 4 * design.column_sizes.min()
    return not design.standardized and bool(uneven)


def _conditioning(run: Run) -> str:
    condition = run.problem.spectrum.condition
    if condition < ILL_CONDITIONED or not run.problem.model.convex:
        return ""
    if _needs_standardizing(run):
        remedy = "standardize (data.standardize=true)"
    elif condition > 1e9 or isinstance(run.optimizer, BarzilaiBorwein):
        remedy = "use fewer features or set model.l2"
    else:
        remedy = "switch to optimizer=barzilai_borwein"
    return f"the condition number is {short(condition, 2)}, so {remedy}"


def _why_diverged(run: Run, trace: Trace, theory: Theory | None, steps: str) -> str:
    grew = f"grew from {short(trace.loss[0])} to {short(trace.loss[-1])} in {steps}"
    if trace.ending == Ending.OVERFLOW:
        grew = f"or theta stopped being finite after {steps}"
    return _above_limit(run, theory) or f"the loss {grew} at lr {short(run.lr)}; {_lower(run)}"


def _what_would_finish(run: Run, trace: Trace, theory: Theory | None) -> str:
    if above := _above_limit(run, theory):
        return above
    goal = "full accuracy needs" if run.rule == "iterations" else "the stop rule needs"
    needed = theory.predicted_steps if theory else _extrapolated_steps(run, trace)
    if needed is not None and needed > trace.iterations:
        remedy = "raise stop.max_iter" if needed < 2 * trace.iterations else _faster(run)
        return f"{goal} about {_rounded(needed)} steps{'' if theory else ' or more'}; {remedy}"
    if (
        run.schedule == "step"
        and run.hyperparameters["decay"] ** (trace.iterations // run.hyperparameters["decay_steps"]) < 1e-9
    ):
        return "the rate has decayed to nothing, so raise optimizer.decay_steps or stop.tol"
    tail = trace.loss[-max(trace.iterations // 4, 2) :]
    if np.any(np.diff(tail) > 1e-12 * run.problem.loss_scale) and not isinstance(run.optimizer, LineSearch):
        decay = " or let it decay (optimizer.schedule=step)" * (run.schedule == "constant")
        scale = ", and standardize (data.standardize=true)" * _needs_standardizing(run)
        return f"the loss still goes up and down, so lower lr{decay}{scale}"
    at_floor = trace.gap[-1] <= max(run.optimum.gap_floor, 1e-20 * run.problem.loss_scale)
    return "what is left is rounding, so raise stop.tol" if at_floor else _faster(run)


def _faster(run: Run) -> str:
    if not isinstance(run.optimizer, LineSearch):
        safe = safe_rate(run.optimum, run.optimizer, run.start, run.batch_size, run.momentum)
        if run.lr < safe / 2:
            return f"raise lr to {short(safe)}"
        if run.schedule != "constant" and run.batch_size is None:
            return _conditioning(run) or "raise stop.max_iter, and slow the schedule"
    switch = (
        ""
        if isinstance(run.optimizer, BarzilaiBorwein) or run.batch_size
        else ", or switch to optimizer=barzilai_borwein"
    )
    return _conditioning(run) or f"raise stop.max_iter{switch}"


def _extrapolated_steps(run: Run, trace: Trace) -> int | None:
    """If the gradient went on shrinking as it did over the last half of the run."""
    quarter = trace.iterations // 4
    if not quarter or run.rule == "loss_change":
        return None
    before, after = trace.grad_norm[-2 * quarter : -quarter].max(), trace.grad_norm[-quarter:].max()
    size, enough = trace.grad_norm[-1], run.tol
    if run.rule != "gradient":
        size = norms(trace.gradient[-1] * run.problem.gradient_weights)
        enough = (run.tol if run.rule == "relative" else TIGHT) * run.problem.gradient_scale
    if not (0 < after < 0.99 * before and 0 < enough < size):
        return None
    return trace.iterations + int(quarter * np.log(size / enough) / np.log(before / after))


def _rounded(steps: int) -> str:
    return f"{round(steps, 2 - len(str(steps))):,}" if steps < 1e9 else short(steps, 2)
