"""The loop's state, and problems with no data."""

import io
from functools import cached_property

import numpy as np
import pytest

from pipeline.descent.loop import Descent
from pipeline.descent.result import conclude
from pipeline.jobs.automatic import run_for
from pipeline.optimizers.registry import OPTIMIZERS
from pipeline.problems.problem import Objective, Optimum, Point, Problem
from tests.helpers import bits, jobs, problem_of, theta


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
    first, ended = Descent(runs), {}
    for traces in first:
        if ended := traces:
            break
    np.savez(file := io.BytesIO(), allow_pickle=False, **first.saved())
    second = Descent(runs)
    second.resume(np.load(io.BytesIO(file.getvalue())))
    rest = to_the_end(second)
    assert len(ended) == len(rest) == 2
    assert list(map(bits, concluded(runs, ended | rest))) == list(map(bits, concluded(runs, to_the_end(Descent(runs)))))
