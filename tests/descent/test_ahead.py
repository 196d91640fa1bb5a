"""Optima that are searched for beside the descent."""

import threading
import time

import numpy as np
import pytest

from pipeline.problems.ahead import optima_ahead
from pipeline.problems.fit import Fit
from pipeline.problems.penalty import Penalty
from tests.helpers import documents, problem_of, result, results, write_libsvm

LARGE = "data=classification", "data.n_samples=600", "data.n_features=20", "model=logistic"


def with_penalties(words, *penalties):
    sample = problem_of(*words).sample
    return [Fit(sample, Penalty(l2)) for l2 in penalties]


@pytest.mark.parametrize("is_sparse", [False, True])
def test_searches_in_company_find_the_very_optima_of_lone_ones(is_sparse):
    x, scores = documents(300, 200, 4000)
    words = (*write_libsvm("rows.svm", x, np.sign(scores)), "model=logistic") if is_sparse else LARGE
    penalties = np.geomspace(1e-4, 1, 7)
    problems = with_penalties(words, *penalties)
    with optima_ahead(problems):
        assert all(problem.ahead for problem in problems)
        for problem, alone in zip(problems, with_penalties(words, *penalties), strict=True):
            assert problem.optimum.loss == alone.optimum.loss
            assert problem.optimum.theta.tobytes() == alone.optimum.theta.tobytes()


def test_the_steps_before_the_optimum_is_found_get_their_gaps(monkeypatch):
    words, solved, has_stepped = (*LARGE, "stop=iterations", "stop.max_iter=40"), Fit.solved, threading.Event()
    expected = result(*words).history.loss - problem_of(*words).optimum.loss
    monkeypatch.setattr(Fit, "solved", lambda self, at: has_stepped.wait(20) and solved(self, at))
    monkeypatch.setattr(
        Fit, "gaps_of_losses", lambda *given: has_stepped.set() or super(Fit, given[0]).gaps_of_losses(given[1])
    )
    assert result(*words).history.gap == pytest.approx(expected, abs=1e-13)


def test_a_search_that_raises_fails_its_own_run_alone(monkeypatch):
    solved = Fit.solved
    monkeypatch.setattr(Fit, "solved", lambda self, at: solved(self, at) if self.l2 != 0.2 else 1 / 0)
    found = results(*LARGE, "model.l2=0.1,0.2,0.3").values()
    assert [one.status for one in found] == ["converged", "failed", "converged"]


def test_leaving_early_ends_the_searches_and_loses_no_optimum(monkeypatch):
    problems, threads = with_penalties(LARGE, *np.geomspace(0.1, 1, 6)), []

    def for_ever(self, at):
        threads.append(threading.current_thread())
        while True:
            at(np.zeros(self.size))

    with monkeypatch.context() as patch:
        patch.setattr(Fit, "solved", for_ever)
        with optima_ahead(problems):
            while len(threads) < 2:
                time.sleep(0.001)
        for thread in threads:
            thread.join(20)
            assert not thread.is_alive()
    assert all(problem.optimum.loss > 0 for problem in problems)


def test_no_optimum_is_left_waiting_for_a_thread_that_could_not_start(monkeypatch):
    problems = with_penalties(LARGE, 0.1, 1)

    def refused(thread):
        raise RuntimeError("can't start new thread")

    with monkeypatch.context() as patch, pytest.raises(RuntimeError, match="new thread"):
        patch.setattr(threading.Thread, "start", refused)
        with optima_ahead(problems):
            pass
    assert not any(problem.is_being_solved for problem in problems)
    assert all(problem.optimum.loss > 0 for problem in problems)
