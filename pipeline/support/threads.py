"""Threads and child processes that stay out of the way of Ctrl-C."""

import _thread
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from typing import Any


class DaemonThreads(Executor):
    """Unlike ThreadPoolExecutor's, they do not hold up the program's exit while they wait on a dead server."""

    def __init__(self, at_once: int) -> None:
        self._slots = threading.Semaphore(at_once)

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()

        def work() -> None:
            with self._slots:
                if future.set_running_or_notify_cancel():
                    try:
                        future.set_result(fn(*args, **kwargs))
                    except BaseException as error:
                        future.set_exception(error)

        threading.Thread(target=work, daemon=True).start()
        return future


@contextmanager
def ctrl_c_held() -> Iterator[None]:
    """Threads and processes started in here never see Ctrl-C, so they print no tracebacks. We end them ourselves."""
    mask = getattr(signal, "pthread_sigmask", lambda how, signals: ())  # Windows has none
    before = mask(getattr(signal, "SIG_BLOCK", 0), [signal.SIGINT])
    try:
        yield
    finally:
        mask(getattr(signal, "SIG_SETMASK", 0), before)


@contextmanager
def ctrl_c_never_lost() -> Iterator[None]:
    """Python only prints what is raised in a callback from C, as the compiler's are. So Ctrl-C is pressed again."""
    before = sys.unraisablehook

    def hook(lost: Any) -> None:
        if lost.exc_type is KeyboardInterrupt:
            threading.Timer(0.05, _thread.interrupt_main).start()  # later, or it would be lost in here too
        else:
            before(lost)

    sys.unraisablehook = hook
    try:
        yield
    finally:
        sys.unraisablehook = before
