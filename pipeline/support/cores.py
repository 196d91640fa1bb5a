"""Work shared among the processor's cores."""

import os
import sys
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")


def in_parallel(work: Callable[[Any], T], items: Sequence[Any], even_one: bool = False) -> Iterable[T]:
    """`even_one` is for long work that Python cannot interrupt, so that this thread stays free for Ctrl-C."""
    return _threads().map(work, items) if len(items) > 1 or even_one else map(work, items)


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
