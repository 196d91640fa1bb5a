"""Work shared among the processor's cores."""

import os
import sys
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")


def in_parallel(work: Callable[[Any], T], items: Sequence[Any]) -> Iterable[T]:
    return _threads().map(work, items) if len(items) > 1 else map(work, items)


def side_by_side(work: Callable[[Any], None], items: Sequence[Any], is_long: bool = False) -> None:
    """This thread takes the first item, and each that no other has begun by then. So it waits in no queue.

    Where the work `is_long` and Python cannot interrupt it, this thread stays free for Ctrl-C instead.
    """
    if is_long:
        list(_threads().map(work, items))
        return
    others = [offer(work, item) for item in items[1:]]
    work(items[0])
    for other, item in zip(others, items[1:], strict=True):
        if other.cancel():
            work(item)
        else:
            other.result()


def for_each_stretch(work: Callable[[int], None], count: int) -> None:
    """The work on each place up to `count`. Each core takes neighbouring ones, and so fills memory pages of its own."""

    stretches = min(count, cores())

    def on_stretch(stretch: int) -> None:
        for at in range(count * stretch // stretches, count * (stretch + 1) // stretches):
            work(at)

    side_by_side(on_stretch, range(stretches))


def offer(work: Callable[..., None], *arguments: Any) -> Future[None]:
    """To the next thread that is free."""
    return _threads().submit(work, *arguments)


@cache
def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def one_blas_thread() -> AbstractContextManager[Any]:
    """BLAS's own threads would change the bits with the number of cores."""
    return _thread_pools("scipy.optimize" in sys.modules).limit(limits=1, user_api="blas")


@cache
def _thread_pools(with_scipy: bool) -> ThreadpoolController:
    """Finding them is slow, so it is only done again once SciPy has brought its own BLAS."""
    return ThreadpoolController()


@cache
def _threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(cores())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_threads.cache_clear)  # a forked child has the pool without its threads
