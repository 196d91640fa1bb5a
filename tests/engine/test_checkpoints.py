"""Going on from a checkpoint, or from a run's end, gives the bits of an unbroken run."""

import io
import pickle
import sys
import threading
from collections import OrderedDict, defaultdict, deque, namedtuple
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays, floating_dtypes, integer_dtypes

import pipeline
from pipeline.descent.loop import Descent
from pipeline.engine.checkpoints import HEAD
from pipeline.record.provenance import environment
from pipeline.support import progress
from pipeline.support.observer import Front
from pipeline.support.packing import NotPlainError, packed, unpacked
from tests.helpers import admitted, artifacts_of, bits, solved, sql
from tests.long_runs import LONG, Watcher, hurry_updates, interrupt, last_of_each, launch, stored_bits

FILE = "runs/checkpoints/mlflow.db.checkpoints"
PLUGINS = """
import collections, dataclasses
import numpy as np

@dataclasses.dataclass
class Sums:
    recent: collections.deque
    count: int = 0

class Noisy:
    def init(self, theta):
        self.rng, self.velocity = np.random.default_rng(1), np.zeros_like(theta)
        return {"sums": Sums(collections.deque(maxlen=3)), "velocity": self.velocity}
    def update(self, theta, gradient, state, lr):
        sums = state["sums"]
        sums.count += 1
        sums.recent.append(gradient)
        self.velocity += sum(sums.recent) + self.rng.normal(size=theta.shape) / sums.count
        state["velocity"] *= 0.5
        return theta - lr * self.velocity, state

Last = collections.namedtuple("Last", "gradient")

class Asking:
    def init(self, theta, oracle):
        return Last(oracle.gradient(theta))
    def step(self, theta, oracle, state, lr):
        return theta - lr * state.gradient, Last(oracle.gradient(theta, oracle.rng.integers(oracle.n_rows, size=9)))

class Wide:
    vectorized = True
    def init(self, theta):
        return np.zeros_like(theta)
    def update(self, theta, gradient, state, lr):
        return theta - lr * state, 0.5 * state + gradient

class Lazy:
    def init(self, theta):
        return (1 / count for count in range(1, 1000))
    def update(self, theta, gradient, state, lr):
        return theta - lr * next(state) * gradient, state

class Global:
    def init(self, theta):
        np.random.seed(0)
    def update(self, theta, gradient, state, lr):
        return theta - lr * np.random.uniform() * gradient, state
"""


@pytest.fixture(autouse=True)
def long_runs(store, monkeypatch):
    hurry_updates(monkeypatch)


@pytest.fixture
def mine():
    Path("mine/optimizer").mkdir(parents=True)
    Path("mine/mine.py").write_text(PLUGINS)
    for name in ("Noisy", "Asking", "Wide", "Lazy", "Global"):
        Path(f"mine/optimizer/{name.lower()}.yaml").write_text(f"_target_: mine.{name}")
    return "mine"


def unbroken(*overrides, config_dir=None):
    jobs, preflight = admitted(*last_of_each(overrides), config_dir=config_dir)
    results = solved(jobs, preflight)
    return {job.id: bits(results[job.name]) for job in jobs}


def test_runs_at_different_steps_go_on_in_other_company():
    sweep = *LONG, "optimizer.batch_size=30", "optimizer.seed=1,2", "tracking.series=[loss,theta]"
    interrupt(*sweep, "optimizer.lr=0.01,0.02", at=20)
    assert "Going on from step 10 with 2 runs." in interrupt(*sweep, "optimizer.lr=0.02", at=40)
    watcher = launch(*sweep, "optimizer.lr=0.03,0.02,0.01")
    assert sorted(watcher.notes) == [f"Going on from step {step} with 2 runs." for step in (10, 30)]
    assert stored_bits() == unbroken(*sweep, "optimizer.lr=0.03,0.02,0.01")
    assert sql("SELECT status, lifecycle_stage, count(*) FROM runs GROUP BY 1, 2") == [("FINISHED", "active", 6)]


def test_a_save_holds_only_the_new_steps():
    interrupt(*LONG, "stop.max_iter=200", at=200 - 10)
    sizes = [
        size for (size,) in sql("SELECT length(content) FROM parts WHERE name != ? ORDER BY rowid", HEAD, file=FILE)
    ]
    assert len(sizes) == 18 and max(sizes[1:]) < 1.01 * min(sizes[1:])


@pytest.mark.parametrize(
    ("name", "note"),
    [
        ("noisy", "Going on from step 19"),
        ("asking", "Going on from step 19"),
        ("wide", "Going on from step 19"),
        ("lazy", "mine.Lazy cannot be saved, since it includes an object of the class generator. If interrupted"),
        ("global", "mine.Global cannot be saved, since it includes a global random generator. If interrupted"),
    ],
)
def test_a_plugin_goes_on_or_says_that_it_starts_again(mine, name, note):
    sweep = *LONG, f"optimizer={name}", "stop.max_iter=22", "optimizer.lr=0.02"
    interrupt(*sweep, "optimizer.lr=0.01,0.02", at=20, config_dir=mine)
    (said,) = launch(*sweep, config_dir=mine).notes
    assert note in said
    assert stored_bits() == unbroken(*sweep, config_dir=mine)


@pytest.mark.parametrize("target", ["optax.adam", "torch.optim.Adam"])
def test_a_librarys_optimizer_goes_on_and_its_code_is_no_part_of_the_checkpoint(mine, target):
    pytest.importorskip(target.partition(".")[0])
    Path("mine/optimizer/theirs.yaml").write_text(f"_target_: {target}")
    sweep = *LONG, "optimizer=theirs", "optimizer.batch_size=100", "optimizer.schedule=cosine", "stop.max_iter=30"
    interrupt(*sweep, at=20, config_dir=mine)
    assert not any(b"Plugin" in content for (content,) in sql("SELECT content FROM parts", file=FILE))
    assert launch(*sweep, config_dir=mine).notes == ["Going on from step 10 with 1 run."]
    assert stored_bits() == unbroken(*sweep, config_dir=mine)


class Trap:
    def __reduce__(self):
        return open, ("sprung", "w")


def replace_head(content):
    sql("UPDATE parts SET content = ? WHERE name = ?", content, HEAD, file=FILE)


def take_anothers():
    interrupt(*LONG, "optimizer.lr=0.02", "tracking.experiment=other", at=30)
    replace_head(sql("SELECT content FROM parts WHERE name = ? AND experiment = '2'", HEAD, file=FILE)[0][0])


DAMAGE = {
    "it is damaged": lambda: replace_head(pickle.dumps(Trap())),
    "it does not fit the run": lambda: replace_head(packed([1, 2])),
    "the job is not the same": take_anothers,
    "steps are missing": lambda: sql("UPDATE parts SET content = substr(content, 2) WHERE name LIKE '%10'", file=FILE),
    "file is not a database": lambda: Path(FILE).write_bytes(b"\1" * 5000),
}


@pytest.mark.parametrize("reason", DAMAGE)
def test_a_damaged_or_foreign_checkpoint_is_passed_over(reason):
    interrupt(*LONG, at=30)
    DAMAGE[reason]()
    (note,) = launch(*LONG).notes
    assert reason in note and not Path("sprung").exists()
    assert stored_bits("conditioned") == unbroken(*LONG)


def test_a_checkpoint_of_another_environment_is_passed_over(monkeypatch):
    interrupt(*LONG, at=30)
    monkeypatch.setitem(environment(), "numpy", "9.9")
    assert launch(*LONG).notes == ["A checkpoint is passed over, since numpy is not the same."]


def test_a_folder_that_takes_no_checkpoints_costs_no_result():
    Path("runs/checkpoints").write_text("in the way")
    (note,) = launch(*LONG).notes
    assert "If interrupted, the runs lose their progress" in note
    assert stored_bits() == unbroken(*LONG)


@pytest.mark.parametrize(
    ("keys", "note"),
    [
        ("optimizer.batch_size=30", "Going on from step 250 with 1 run."),
        ("optimizer.schedule=cosine", "since the rate's schedule depends on stop.max_iter."),
        ("optimizer.lr=auto optimizer.batch_size=50", "since optimizer.decay_steps is not the same."),
    ],
)
def test_more_steps_go_on_only_where_that_gives_the_same_bits(cli, monkeypatch, keys, note):
    monkeypatch.setattr("tests.long_runs.WINDOW", 100)
    sweep = *LONG, *keys.split()
    launch(*sweep, "stop.max_iter=250")
    assert note in cli("rerun", pipeline.load().stored[0].id, "stop.max_iter=300").text
    assert stored_bits() == unbroken(*sweep, "stop.max_iter=250,300")


def test_a_plain_rerun_starts_from_the_beginning_and_more_steps_survive_a_damaged_state(cli, monkeypatch):
    launch(*LONG)
    run_id = pipeline.load().stored[0].id
    with monkeypatch.context() as patch:
        patch.delattr("pipeline.descent.loop.Descent.resume")
        assert cli("rerun", run_id).text.startswith("identical")
        assert "passed over" not in cli("rerun", run_id, "stop.max_iter=60", "optimizer.lr=0.02").text
    (artifacts_of(run_id) / "state.bin").write_bytes(pickle.dumps(Trap()))
    assert "passed over, since it is damaged" in cli("rerun", run_id, "stop.max_iter=60").text
    assert stored_bits().items() >= unbroken(*LONG, "stop.max_iter=50,60").items()


def test_progress_never_falls_back_and_tells_the_best_gap():
    watcher = launch(*LONG, "optimizer.batch_size=30", "optimizer.lr=0.01,0.3", "stop.max_iter=15,40")
    assert watcher.done == sorted(watcher.done) and watcher.done[-1] == 4
    gaps = [np.frombuffer(history["gap"]) for *_, history in stored_bits().values()]
    assert watcher.fronts[1][:4] == (10, 40, "gap", min(gap[:11].min() for gap in gaps))


def test_the_terminal_shows_the_step_the_best_gap_and_the_time_left(monkeypatch):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setattr(sys, "stderr", shown := io.StringIO())
    shown.isatty = lambda: True
    monkeypatch.setenv("TERM", "xterm-color")
    with progress.watching() as observer:
        observer.progress(0, 2, 0.5, Front(2500, 10_000, "gap", 1.25e-7, 75))
    assert all(
        text in shown.getvalue()
        for text in ("25%", "0/2 jobs", "step 2,500/10,000", "best gap 1.25e-07", "0:01:15 left")
    )


Pair = namedtuple("Pair", "first second")
LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary()
LEAVES |= arrays(floating_dtypes() | integer_dtypes(), array_shapes(min_dims=0, min_side=0)).map(np.transpose)
VALUES = st.recursive(
    LEAVES | st.floats(width=32).map(np.float32),
    lambda inner: st.one_of(
        st.lists(inner).flatmap(lambda items: st.sampled_from([items, tuple(items), deque(items, 99)])),
        st.dictionaries(st.integers() | st.text(), inner).flatmap(
            lambda items: st.sampled_from([items, OrderedDict(items), defaultdict(list, items)])
        ),
        st.builds(Pair, inner, inner),
        st.builds(SimpleNamespace, field=inner),
    ),
    max_leaves=8,
)


@given(VALUES, st.integers(0))
def test_plain_values_come_back_as_they_were_and_any_damage_shows(value, place):
    content = packed(value)
    with np.printoptions(floatmode="unique", threshold=10**6):
        assert repr(unpacked(content, [Pair, SimpleNamespace])) == repr(value)
    damaged = bytearray(content)
    damaged[place % len(content)] ^= 1
    with pytest.raises(ValueError, match="damaged"):
        unpacked(bytes(damaged), [Pair, SimpleNamespace])


def test_what_could_not_come_back_is_refused():
    numbers, circle = np.zeros(4), []
    circle.append(circle)
    for value in ([numbers, numbers[1:]], circle, lambda: 0, np.ma.zeros(2), {1, 2}, np.random.RandomState(0)):
        with pytest.raises(NotPlainError):
            packed(value)
    with pytest.raises(ValueError, match="unknown"):
        unpacked(packed(Pair(1, 2)))


@pytest.mark.parametrize("where", ["dask", "launcher"])
def test_runs_elsewhere_are_live_and_go_on(monkeypatch, request, where):
    """Both compute in this process, where updates are hurried."""
    from distributed import LocalCluster

    keys = "hydra/launcher=joblib", "hydra.launcher.n_jobs=1"
    if where == "dask":
        options = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
        cluster = LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **options)
        request.addfinalizer(cluster.close)
        keys = (f"cluster.address={cluster.scheduler_address}",)
    monkeypatch.setattr(f"pipeline.engine.{'cluster' if where == 'dask' else where}.SECONDS_BETWEEN_LOOKS", 0.02)
    stopped, advance = threading.Event(), Descent._advance

    def held_back(descent):
        stopped.wait(60 if descent.step == 20 else 0.05)
        return advance(descent)

    def progress(*facts):
        if sql("SELECT status, max(step) FROM runs JOIN metrics USING (run_uuid)") == [("RUNNING", 20)]:
            stopped.set()
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Descent, "_advance", held_back)
        patch.setattr(Watcher, "progress", progress)
        launch(*LONG, *keys)
    assert sql("SELECT status FROM runs") == [("KILLED",)]
    assert launch(*LONG, *keys).notes == ["Going on from step 20 with 1 run."]
    assert stored_bits() == unbroken(*LONG)
