"""The overrides that would make a run converge. Each set is whole, to be pasted after `gdsweep rerun RUN_ID`.

The least change that is expected to work is chosen: more steps, then another rate, then standardizing, and last
another optimizer. `python -m tests.remedies` follows them, and the margins here were set by it.
"""

import zlib
from contextlib import suppress
from dataclasses import replace

import numpy as np

from pipeline.descent.causes import extrapolated_steps, has_far_too_low_a_rate
from pipeline.descent.history import Trace
from pipeline.descent.rules import Modes, Relative, StopRule
from pipeline.descent.run import Run
from pipeline.descent.starts import Normal
from pipeline.descent.stopping import Ending
from pipeline.optimizers.registry import DEPENDABLE
from pipeline.problems.problem import TIGHT
from pipeline.support.arrays import length
from pipeline.support.kinds import MAX_STEPS
from pipeline.support.parts import AUTO
from pipeline.support.words import rounded_up, short

Overrides = dict[str, str]

USUAL_STEPS, MOST_STEPS = 20_000, 100_000  # the default budget, and the most that is advised before other changes
THEORY_MARGIN, ESTIMATE_MARGIN = 1.2, 2
# The condition numbers up to which the automatic settings converge in the usual budget.
EASY_FOR_ADAPTIVE, EASY_FOR_MINI_BATCHES, EASY_FOR_DEPENDABLE = 500, 30, 1e9
TRANSIENT_STEPS, LONGER, SHORTER = 10, 5, 10
NEAR_ENOUGH, FAR_START = 1e-5, 1e3  # gaps, as shares of what the features explain
SEEDS, TRIED_SEEDS = 100, 10  # of the random starts that may be advised
FIRST_L2, GENTLE_L2 = 0.01, 1e-3


def to_converge(run: Run, trace: Trace, went_wrong: bool) -> Overrides:
    """`went_wrong` means that its rate or schedule would not do in any number of steps."""
    problem = run.problem
    if problem.optimum.loss is None and problem.convex:  # no optimizer can make up for a missing certificate
        change = _standardizing(run) or (_more_l2(run, FIRST_L2) if problem.is_bounded_below else {})
        return change and change | dependable(run)
    if problem.optimum.loss is None:
        if problem.obstacle(run.start, np.inf):
            return from_another_start(run)
        return _standardizing(run) | _against_drift(run) | dependable(run, trace)
    if not problem.leads_to_optimum(run.start):
        return from_another_start(run)
    flatness = run.curvature / problem.optimum.flattest
    same = _linear(run, trace, went_wrong) if _has_linear_steps(run) else {}
    if same := same or _automatic(run, trace, flatness):
        return same
    condition = problem.standardized_condition or problem.condition
    if _standardizing(run) and (same := _automatic(run, trace, flatness * condition / problem.condition, changed=True)):
        return _standardizing(run) | same
    hopeless = condition > EASY_FOR_DEPENDABLE and problem.l2 < FIRST_L2
    return _standardizing(run) | (_more_l2(run, FIRST_L2) if hopeless else {}) | dependable(run, trace)


def from_another_start(run: Run) -> Overrides:
    seed = zlib.crc32(run.start.tobytes()) % SEEDS + 1  # so that a start that met a saddle is not advised again
    start = {"init": "normal", "init.seed": str(seed)} if run.problem.optimum.loss is None else _promising_start(run)
    return start and start | _against_drift(run) | dependable(run)


def _promising_start(run: Run) -> Overrides:
    """One that leads to the known optimum: the model's own, or a random one with a low loss."""
    problem = run.problem
    if not np.array_equal(run.start, problem.own_start) and problem.leads_to_optimum(problem.own_start):
        return {"init": AUTO}
    draws = {seed: Normal(seed=seed).theta_for(problem, None) for seed in range(1, SEEDS + 1)}
    with suppress(Exception):  # a user's loss may raise where no run went
        lowest_first = sorted(draws, key=lambda seed: np.nan_to_num(problem.at(draws[seed]).loss, nan=np.inf))
        for seed in lowest_first[:TRIED_SEEDS]:
            if not np.array_equal(run.start, draws[seed]) and problem.leads_to_optimum(draws[seed]):
                return {"init": "normal", "init.seed": str(seed)}
    return {}


def for_a_finite_optimum(run: Run) -> Overrides:
    """Adds a penalty. Where there is one already, it is an intercept that runs away, and none helps."""
    return {} if run.problem.l2 else _standardizing(run) | _more_l2(run, FIRST_L2) | dependable(run)


def against_overfitting(run: Run) -> Overrides:
    return _standardizing(run) | _more_l2(run, _gentle_l2(run)) | dependable(run)


def to_go_on(run: Run) -> Overrides:
    """The remedy for a run whose budget ended before its patience did."""
    faster = _standardizing(run) | ({"optimizer.lr": AUTO} if has_far_too_low_a_rate(run) else {})
    if not (faster or run.optimizer.is_dependable) and run.rule.max_iter >= USUAL_STEPS:
        return dependable(run)
    return faster | _budget(run, USUAL_STEPS if faster else max(USUAL_STEPS, LONGER * run.rule.max_iter))


def for_shorter_steps(run: Run) -> Overrides:
    """The remedy for a run whose start had its lowest validation loss. A line search has no rate to lower."""
    if run.optimizer.finds_its_rate:
        return _more_l2(run, FIRST_L2)
    return {"optimizer.lr": short(min(run.optimizer.lr, run.safe_rate) / SHORTER, 2)}


def against_swings(run: Run) -> Overrides:
    """The remedy for a run that stopped early at a passing rise of its validation loss."""
    if not run.optimizer.finds_its_rate and run.optimizer.lr > run.safe_rate:
        return {"optimizer.lr": AUTO}
    return {"stop.patience": _count(LONGER * run.rule.threshold(run.problem, run.start))}


def _has_linear_steps(run: Run) -> bool:
    return bool(run.optimizer.recurrence) and not run.optimizer.batch_size


def _linear(run: Run, trace: Trace, went_wrong: bool) -> Overrides:
    """For steps that are linear in the gradient, the steps needed at its own rate and at the safe one are known."""
    optimizer, budget = run.optimizer, run.rule.max_iter
    plans = []
    for lr in dict.fromkeys([run.safe_rate] if went_wrong else [optimizer.lr, run.safe_rate]):
        rule = run.rule if trace.ending != Ending.RULE and _stops_near(run, lr) else Relative(tol=TIGHT)
        steps = _steps_needed(run, trace, lr, rule)
        if steps <= max(MOST_STEPS, budget):
            rate = {} if lr == optimizer.lr else {"optimizer.lr": AUTO}
            constant = {} if optimizer.schedule == "constant" else {"optimizer.schedule": "constant"}
            stop = _budget(run, steps) if rule is run.rule else _automatic_rule(run, steps)
            plans.append((steps, rate | constant | stop))
    plans = [(steps, plan) for steps, plan in plans if plan]
    if len(plans) == 2 and plans[0][0] > max(2 * budget, 2 * plans[1][0]):  # its own rate is far too slow
        return plans[1][1]
    return plans[0][1] if plans else {}


def _modes(run: Run, lr: float) -> Modes:
    """The flattest and the steepest direction, as if all the way to go lay along each."""
    problem, recurrence = run.problem, run.optimizer.recurrence
    assert recurrence is not None
    curvatures = np.array([problem.optimum.flattest, min(run.curvature, 1 / lr)])
    way = length(run.start - problem.optimum_near(run.start).theta) if problem.optimum.theta is not None else np.inf
    weights = np.full(2, problem.gradient_weights.max())
    return Modes(curvatures, recurrence.shrinking(lr, curvatures), weights, curvatures * way)


def _steps_needed(run: Run, trace: Trace, lr: float, rule: StopRule) -> float:
    changed = replace(run, optimizer=replace(run.optimizer, lr=lr, schedule="constant"), rule=rule)
    if theory := changed.theory:
        return np.inf if theory.predicted_steps is None else THEORY_MARGIN * theory.predicted_steps + TRANSIENT_STEPS
    modes = _modes(run, lr)
    # Far from the optimum the loss may be all but straight, and then each step covers the same ground.
    approach = (modes.gradient[0] / modes.curvatures[0]) ** 2 / (lr * trace.curves.gap[0])
    approach += run.optimizer.warmup or 0
    seen = extrapolated_steps(run, trace) if lr == run.optimizer.lr and rule is run.rule else None
    return ESTIMATE_MARGIN * max(approach + modes.steps_until(rule.enough(run.problem, modes)), seen or 0)


def _stops_near(run: Run, lr: float) -> bool:
    """Whether its own rule would be met, and not too early."""
    if run.has_automatic_rule or not run.rule.can_be_met:
        return True
    problem, modes = run.problem, _modes(run, lr)
    enough = np.ravel(run.rule.enough(problem, modes))[0]
    gap = enough**2 / (2 * modes.curvatures[0])
    if run.rule.watches_gradient:
        reachable = enough * modes.weights[0] >= problem.gradient_rounding / 2
    else:
        reachable = run.rule.tol > problem.gap_floor
    return bool(reachable and gap < NEAR_ENOUGH * problem.gap_scale)


def _automatic(run: Run, trace: Trace, flatness: float, changed: bool = False) -> Overrides:
    """Its own optimizer with the automatic settings, where the problem is easy enough for them."""
    optimizer, asked = run.optimizer, run.asked.optimizer
    was_planned_already = _has_linear_steps(run) and not changed
    if optimizer.finds_its_rate or not optimizer.is_known or was_planned_already:
        return {}
    far = run.problem.optimum.theta is None or trace.curves.gap[0] > FAR_START * run.problem.gap_scale
    if optimizer.cancels_noise and optimizer.batch_size:  # each update does as much as a step on all rows at its rate
        flatness /= run.curvature * run.safe_rate * max(run.problem.rows / optimizer.batch_size, 1)
    if far or not flatness <= (EASY_FOR_MINI_BATCHES if optimizer.is_noisy else EASY_FOR_ADAPTIVE):
        return {}
    schedule = "step" if optimizer.jitters or optimizer.is_noisy else "constant"
    plan = {} if asked.lr == AUTO else {"optimizer.lr": AUTO}
    plan |= {} if asked.schedule == schedule else {"optimizer.schedule": schedule}
    plan |= {"optimizer.decay_steps": AUTO} if schedule == "step" and asked.decay_steps not in (None, AUTO) else {}
    plan |= {"optimizer.warmup": "null"} if optimizer.warmup else {}
    return plan | _automatic_rule(run, USUAL_STEPS)


def dependable(run: Run, trace: Trace | None = None) -> Overrides:
    if run.optimizer.is_dependable:
        if trace is None or trace.ending != Ending.BUDGET:
            return _automatic_rule(run, USUAL_STEPS)
        needed = ESTIMATE_MARGIN * (extrapolated_steps(run, trace) or 0)
        return _automatic_rule(run, max(USUAL_STEPS, LONGER * run.rule.max_iter, needed))
    plan = {"optimizer": DEPENDABLE} | ({} if run.asked.optimizer.lr == AUTO else {"optimizer.lr": AUTO})
    plan |= {"optimizer.batch_size": "null"} if run.optimizer.batch_size else {}
    return plan | _automatic_rule(run, USUAL_STEPS)


def _automatic_rule(run: Run, steps: float) -> Overrides:
    if run.has_automatic_rule or run.rule.keeps_best:
        return _budget(run, steps)
    if run.rule.is_relative and run.rule.can_be_met:
        return {"stop.tol": AUTO} | _budget(run, steps)
    # Choosing the group anew drops its other keys, so the budget is always named.
    return {"stop": "relative", "stop.tol": AUTO, "stop.max_iter": _count(max(steps, USUAL_STEPS))}


def _budget(run: Run, steps: float) -> Overrides:
    return {"stop.max_iter": _count(steps)} if steps > run.rule.max_iter and run.rule.max_iter < MAX_STEPS else {}


def _count(steps: float) -> str:
    return str(min(int(np.ceil(rounded_up(steps, 2))), MAX_STEPS))


def _standardizing(run: Run) -> Overrides:
    return {} if run.problem.standardized_condition is None else {"data.standardize": "true"}


def _against_drift(run: Run) -> Overrides:
    """Without a penalty, a network's weights go on growing, and its gradient does not vanish."""
    drifts = not run.rule.keeps_best and run.problem.is_bounded_below and run.problem.l2 < _gentle_l2(run) / 10
    return _more_l2(run, _gentle_l2(run)) if drifts else {}


def _gentle_l2(run: Run) -> float:
    return GENTLE_L2 * min(run.problem.loss_scale or 1.0, 1.0)


def _more_l2(run: Run, least: float) -> Overrides:
    return {"model.l2": short(max(least, 10 * run.problem.l2), 1)} if run.problem.rows else {}
