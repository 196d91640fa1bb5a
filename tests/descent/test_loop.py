"""The loop's state, and problems with no data."""

import gc
from functools import cached_property

import numpy as np
import pytest

from pipeline.descent.history import Trace
from pipeline.descent.loop import Descent, Snapshot
from pipeline.descent.result import conclude
from pipeline.jobs.automatic import run_for
from pipeline.optimizers.registry import OPTIMIZERS
from pipeline.problems.problem import Objective, Optimum, Point, Problem
from pipeline.support.packing import packed, unpacked
from tests.helpers import bits, jobs, problem_of, results, theta


class Rosenbrock(Problem):
    names = ("x", "y")

    @classmethod
    def together(cls, problems):
        return Valley()

    @cached_property
    def optimum(self):
        return Optimum(np.ones(2), 0.0)


class Valley(Objective):
    def at(self, theta):
        x, y = theta.T
        gradient = np.stack([-2 * (1 - x) - 400 * x * (y - x**2), 200 * (y - x**2)], axis=1)
        return Point(theta, (1 - x) ** 2 + 100 * (y - x**2) ** 2, gradient)


def concluded(runs, traces):
    return [conclude(runs[at], trace, {}) for at, trace in sorted(traces.items())]


def to_the_end(descent):
    return {at: trace for traces in descent for at, trace in traces.items()}


def test_a_problem_needs_no_data():
    problem = Rosenbrock()
    runs = [run_for(job, problem) for job in jobs("optimizer=barzilai_borwein", "stop.max_iter=3,1000")]
    short, long = concluded(runs, to_the_end(Descent(runs)))
    assert (short.status, long.status) == ("max_iter", "converged")
    np.testing.assert_allclose(theta(long), [1, 1], rtol=1e-9)


@pytest.mark.parametrize("optimizer", [*OPTIMIZERS, "adam optimizer.batch_size=30"])
def test_a_saved_state_goes_on_with_the_same_bits(optimizer):
    sweep = "data=conditioned", *f"optimizer={optimizer}".split(), "init=normal", "init.seed=1,2", "stop.max_iter=9,70"
    problem = problem_of(*sweep)
    runs = [run_for(job, problem) for job in jobs(*sweep)]
    first = Descent(runs)
    ended = next(filter(None, first))
    assert set(ended) == {0, 2}
    # A run that has used up its steps goes on as its longer twin, and in other company.
    second = Descent([runs[3], runs[1]])
    second.resume([unpacked(packed(first.snapshot(at)), [Snapshot]) for at in (3, 0)])
    for place, at in enumerate((3, 0)):
        second.logbook.restore(place, [first.logbook.page(at, 4, 9), first.logbook.page(at, 0, 5)], 9)
    resumed, unbroken = concluded([runs[3], runs[1]], to_the_end(second)), concluded(runs, to_the_end(Descent(runs)))
    assert list(map(bits, resumed)) == [bits(unbroken[3]), bits(unbroken[1])]
    with pytest.raises(ValueError, match="missing"):
        Descent(runs).logbook.restore(1, [first.logbook.page(1, 0, 3), first.logbook.page(1, 5, 9)], 9)


@pytest.mark.parametrize("keys", [(), ("data.folds=2", "stop=early")])
def test_a_trace_is_freed_without_the_garbage_collector(keys):
    def traces_alive():
        return sum(type(one) is Trace for one in gc.get_objects())

    gc.disable()
    try:
        before = traces_alive()
        assert results("stop.max_iter=5", *keys)
        assert traces_alive() == before
    finally:
        gc.enable()
