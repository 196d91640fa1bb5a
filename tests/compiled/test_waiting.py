"""Who waits for the compiler, how often, and that Ctrl-C ends compiled work."""

import ctypes
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numba
import numpy as np
import pytest

import pipeline
from pipeline.compiled import cache
from pipeline.compiled.kernel import Kernel
from pipeline.descent.loop import Descent
from pipeline.jobs.automatic import run_for
from pipeline.support.observer import WATCHING
from pipeline.support.progress import watching
from tests.helpers import ROOT, jobs, problem_of

ONE_RULE = """
from pipeline.compiled.kernel import Rule
from pipeline.optimizers.momentum import GradientDescent, NoState
from pipeline.support.progress import watching

with watching():
    print("address", Rule.of(GradientDescent.update, GradientDescent(), NoState(), 1).address > 0)
"""


def announcements(folder, processes=1):
    """How many of the processes, started at once, compile."""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(Path(folder).absolute())}
    command = [sys.executable, "-c", ONE_RULE]
    started = [subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) for _ in range(processes)]
    printed = [process.communicate()[0] for process in started]
    assert all(text.endswith("address True\n") for text in printed)
    return sum("Compiling" in text for text in printed)


def test_one_of_several_processes_compiles_and_a_damaged_cache_is_renewed():
    assert announcements("cache", processes=3) == 1
    (code,) = Path("cache").rglob("*.nbc")
    code.write_bytes(code.read_bytes()[:100])
    assert announcements("cache") == 1
    assert announcements("cache") == 0


def test_a_second_process_compiles_nothing():
    script = """
from pipeline.support.progress import watching
from tests.helpers import results

with watching():
    found = results("data=iris", "model=softmax,mlp", "optimizer=glob(*)", "stop.max_iter=1")
    found |= results("model.l1=1", "optimizer=gd", "optimizer.batch_size=9", "stop.max_iter=1")
print("failed" in {result.status for result in found.values()})
"""
    command = [sys.executable, "-c", script]
    _, second = (subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True) for _ in range(2))
    assert second.stdout + second.stderr == "False\n"


def test_a_cache_that_cannot_be_written_only_costs_time():
    Path("file").touch()
    assert announcements("file/cache") == 1


def test_threads_that_compile_at_once_keep_their_folders_and_the_users_settings(monkeypatch):
    """As those do that share the first pass of softmax on sparse rows."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(Path("cache").absolute()))
    monkeypatch.setattr(numba.config, "CACHE_DIR", "mine")

    def folder_used(keeps):
        time.sleep(0.05)
        return Path(numba.config.CACHE_DIR).name.partition("-")[0]

    with ThreadPoolExecutor(2) as threads:
        used = threads.map(lambda function: cache._cached(function, folder_used), [announcements, folder_used])
        assert list(used) == ["announcements", folder_used.__qualname__]
    assert numba.config.CACHE_DIR == "mine"


def test_help_and_the_first_sweep_load_no_compiler(store):
    script = """
import sys
from pipeline.cli import main

for command in ("run --help", "run experiment=learning_rates", "run", "compare"):
    assert main(command.split()) == 0
assert not {"numba", "llvmlite"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True, stdout=subprocess.DEVNULL)


@pytest.fixture
def ctrl_c():
    """A process that was started in the background ignores it."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_ends_an_epoch_midway(monkeypatch, ctrl_c):
    sweep = "model=mlp", "model.hidden=4096", "data.n_samples=20000", "optimizer.batch_size=1", "optimizer.lr=1e-9"
    windows = iter(Descent([run_for(jobs(*sweep)[0], problem_of(*sweep))]))
    next(windows)
    compiled, ended, paths = Kernel.descend, threading.Event(), []

    def interrupted(*arguments):
        paths.append(path := arguments[-1])
        path.theta[:] = np.nan
        time.sleep(0.1)  # Python misses a signal that comes just as the main thread begins to wait
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        state = compiled(*arguments)
        ended.set()
        return state

    monkeypatch.setattr(Kernel, "descend", interrupted)
    with pytest.raises(KeyboardInterrupt):
        next(windows)
    assert ended.wait(120) and np.isnan(paths[0].theta).all()  # it never got to the end of the first epoch


def test_ctrl_c_is_not_lost_in_a_callback_from_the_compiler(ctrl_c):
    with pytest.raises(KeyboardInterrupt), watching():
        ctypes.CFUNCTYPE(None)(lambda: signal.raise_signal(signal.SIGINT))()
        for _ in range(3000):
            time.sleep(0.01)


def test_compiling_for_a_report_is_announced_beside_the_page(cli, store, capsys, monkeypatch):
    monkeypatch.setattr("pipeline.report.figures.all_figures", lambda *_, **__: WATCHING.get().note("Compiling") or {})
    cli("run", "optimizer.lr=0.1,0.2", "stop.max_iter=3")
    printed = cli("report", "--out", "-")
    assert printed.out.startswith("<!doctype") and "Compiling" in printed.err
    pipeline.load().figures()
    assert "Compiling" in capsys.readouterr().err


def test_a_users_switch_for_numba_is_passed_over():
    script = """
import numba
from tests.helpers import result

print(result("data=classification", "model=logistic", "model.l2=1").status, numba.config.DISABLE_JIT)
"""
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.stdout == "converged 1\n", done.stderr
