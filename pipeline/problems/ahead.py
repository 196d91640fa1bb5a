"""Searching for optima while the descent goes on. Each search has a thread, and they share their passes over the rows.

No point's bits depend on its company, so each optimum is the one that its problem would find alone.
"""

import threading
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from functools import lru_cache, partial

import numpy as np

from pipeline.problems.problem import Optimum, Point, Problem
from pipeline.support.arrays import Array
from pipeline.support.threads import ctrl_c_held

AT_ONCE = 4  # searches. A pass for so many costs about as much as two lone ones.


@contextmanager
def optima_ahead(problems: Iterable[Problem]) -> Iterator[None]:
    """Searches meanwhile for the optima of problems of one kind. Asking for one waits for it.

    Searches that have not ended with the block are given up.
    """
    worth_it = [problem for problem in dict.fromkeys(problems) if problem.is_worth_solving_ahead]
    searches = _Searches(sorted(worth_it, key=lambda problem: -problem.l2))  # in the order in which runs tend to end
    try:
        searches.start()
        yield
    finally:
        searches.give_up()


class _Searches:
    def __init__(self, problems: Sequence[Problem]) -> None:
        self._problems, self._lock, self._is_given_up = problems, threading.Lock(), False
        self._waiting = deque((problem, Future[Optimum]()) for problem in problems)
        self._asked: dict[Problem, tuple[Array, Future[Point]]] = {}
        self._together = lru_cache(maxsize=1)(lambda *some: some[0].together(some))
        self._searching = min(len(problems), AT_ONCE)

    def start(self) -> None:
        for problem, optimum in self._waiting:
            problem.ahead = optimum
        with ctrl_c_held():
            for _ in range(self._searching):
                threading.Thread(target=self._search, daemon=True).start()

    def give_up(self) -> None:
        for problem in self._problems:
            if problem.is_being_solved:
                problem.ahead = None
        self._is_given_up = True

    def _search(self) -> None:
        while found := self._next():
            problem, optimum = found
            try:
                with np.errstate(all="ignore"):  # the setting is per thread
                    optimum.set_result(problem.solved(partial(self._at, problem)))
            except BaseException as error:
                optimum.set_exception(error)

    def _next(self) -> tuple[Problem, Future[Optimum]] | None:
        with self._lock:
            if self._waiting and not self._is_given_up:
                return self._waiting.popleft()
            self._searching -= 1
            self._answer_if_all_asked()
        return None

    def _at(self, problem: Problem, theta: Array) -> Point:
        if self._is_given_up:
            raise CancelledError
        if self._searching == 1:  # it never rises, so there is nobody to wait for
            return problem.at(theta)
        point = Future[Point]()
        with self._lock:
            self._asked[problem] = theta, point
            self._answer_if_all_asked()
        return point.result()

    def _answer_if_all_asked(self) -> None:
        if not self._asked or len(self._asked) < self._searching:
            return
        problems = sorted(self._asked, key=id)
        thetas, answers = zip(*map(self._asked.pop, problems), strict=True)
        try:
            with np.errstate(all="ignore"):
                points = self._together(*problems).at(np.array(thetas))
        except BaseException as error:
            for answer in answers:
                answer.set_exception(error)
            return
        for run, answer in enumerate(answers):
            answer.set_result(points.take(run))
