"""What Hydra's users are used to either works, or is refused by name."""

import itertools
import sys
from datetime import datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import pipeline
from pipeline.jobs.app import launch
from pipeline.jobs.overrides import parse
from pipeline.support.errors import GdsweepError
from tests.helpers import jobs


def values(key, *overrides, **options):
    return [job.settings[key] for job in jobs(*overrides, **options)]


def write(name, text):
    file = Path("mine", name)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)


@pytest.mark.parametrize(
    ("sweep", "expected"),
    [
        ("sort(range(1.3,0,-0.5))", [0.3, 0.8, 1.3]),
        ("sort(range(1,10,4),reverse=true)", [9, 5, 1]),
        ("sort(sweep=range(0.1,0.45,0.1),reverse=true)", [0.4, 0.3, 0.2, 0.1]),
        ("float(sort(range(10,0,-4)))", [2, 6, 10]),
        ("sort(tag(mine,range(3,0,-2)))", [1, 3]),
        ("sort(0.3,0.1,0.2)", [0.1, 0.2, 0.3]),
    ],
)
def test_sorting_keeps_the_values(sweep, expected):
    assert values("optimizer.lr", f"optimizer.lr={sweep}") == expected


@given(st.integers(-30, 30), st.integers(-30, 30), st.integers(-9, 9).filter(bool), st.booleans())
def test_any_sorted_range_has_pythons_values(start, stop, step, reverse):
    sweep = parse(f"x=sort(range({start / 10},{stop / 10},{step / 10}),reverse={reverse})").value()
    assert sweep.list == sorted((tenths / 10 for tenths in range(start, stop, step)), reverse=reverse)


def test_a_shuffled_sweep_has_the_same_order_each_time():
    first, again = (values("data.seed", "data.seed=shuffle(range(20))") for _ in range(2))
    assert first == again != sorted(first) == list(range(20))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("optimizer.lr=sort(range(1,1))", "empty"),
        ("optimizer.lr=sort(range(1,2,0))", "a step other than 0"),
        ("data.seed=sort(range(1000000000))", "the limit is 200,000"),
        ("optimizer.lr=sort(tag(log,range(1,5)))", "needs an interval"),
        ("optimizer=gd,adam tracking.experiment=${optimizer.name}", "is gd for one job and adam for another"),
        ("data.seed=1,2 tracking.uri=runs/${data.seed}.db", "tracking.uri takes one value a launch"),
        ("data.standardize=true,false force=${data.standardize}", "force takes one value a launch"),
        ("data.seed=1,2 search=random search.seed=${data.seed}", "search.seed takes one value a launch"),
        ("optimizer=gd,adam tracking.experiment=${hydra:runtime.choices.optimizer}", "belongs to one job"),
        ("data.seed=${hydra:job.num}", "${hydra:job.num} belongs to one job"),
        ("tracking.experiment=${hydra:runtime.output_dir}", "belongs to one job"),
        ("tracking.experiment=${hydra:runtime.cdw}", "names nothing"),
        ("hydra.run.dir=out", "hydra.run.dir would have no effect"),
        ("hydra.run.dir=out/${now:%H}", "hydra.run.dir would have no effect"),
        ("hydra.job.chdir=true", "hydra.job.chdir would have no effect"),
        ("hydra.output_subdir=saved", "hydra.output_subdir would have no effect"),
        ("hydra.verbose=true", "hydra.verbose would have no effect"),
        ("+hydra.job.env_set.A=1", "hydra.job.env_set needs a hydra/launcher"),
        ("+hydra.callbacks.log._target_=hydra.experimental.callbacks.LogJobReturnCallback", "log has on_job_end()"),
        ("+hydra.callbacks.mine._target_=nowhere.Callback", "nowhere.Callback"),
    ],
)
def test_refusals(cli, arguments, message):
    printed = cli("run", *arguments.split(), code=2)
    assert message in printed.text and printed.err.count("\n") == 1
    assert not list(Path().iterdir())


def test_hydras_switches_may_be_turned_off():
    assert len(jobs("hydra.output_subdir=null", "hydra.job.chdir=false", "hydra/job_logging=disabled")) == 1


def test_a_swept_option_may_not_set_a_key_of_the_launch():
    write("optimizer/fast.yaml", "# @package _global_\noptimizer: {name: adam}\ntracking: {experiment: fast}\n")
    with pytest.raises(GdsweepError, match="it is null for one job and fast for another"):
        jobs("optimizer=gd,fast", config_dir="mine")


def test_what_all_jobs_share_can_name_the_experiment(store, monkeypatch):
    ticks = (datetime(2030, 1, 1) + timedelta(seconds=second) for second in itertools.count())
    monkeypatch.setattr("hydra.core.utils.datetime", SimpleNamespace(now=lambda: next(ticks)))
    name = "tracking.experiment=${optimizer.name} ${hydra:runtime.choices.data} ${now:%Y.%S}"
    assert pipeline.run("data.seed=1,2,3", name).name.startswith("gd regression 2030.")


def test_a_rerun_resolves_nothing_against_other_values_than_its_runs(store):
    run = pipeline.run("optimizer.lr=0.1,0.2", r"tracking.experiment='\${optimizer.lr}'").stored[0]
    with pytest.raises(GdsweepError, match="cannot read the run's own keys"):
        pipeline.vary(run.id, "data.noise=${data.n_samples}")
    assert pipeline.vary(run.id, "data.noise=1,2").name == "${optimizer.lr}"


def test_the_working_directory():
    write("experiment/here.yaml", "defaults: [override /data: table]\ndata:\n  path: ${hydra:runtime.cwd}/t.csv\n")
    expected = [str(Path.cwd() / "t.csv")]
    assert values("data.path", "experiment=here", config_dir="mine") == expected
    assert values("data.path", "data=table", "data.path=${hydra:runtime.cwd}/t.csv") == expected
    uri = launch(lambda plan: plan.tracking.uri, ["tracking.uri=sqlite:///${hydra:runtime.cwd}/my.db"])
    assert uri == f"sqlite:///{Path.cwd()}/my.db"


@pytest.mark.parametrize(
    "empty",
    [
        "data:",
        "model:\n  # l2: 1",
        "tracking:\ncluster:\nsearch:",
        "defaults:",
        "hydra:",
        "hydra:\n  sweeper:\n    params:",
    ],
)
def test_an_empty_section_changes_nothing(empty):
    write("experiment/sparse.yaml", f"{empty}\noptimizer:\n  lr: 0.25\n")
    assert jobs("experiment=sparse", config_dir="mine")[0].settings == jobs("optimizer.lr=0.25")[0].settings


def test_a_plugins_null_argument_is_no_empty_section():
    write(
        "model/own.py",
        "class Own:\n    def __init__(self, init): ...\n    loss = gradient = lambda self, theta, x, y: 0",
    )
    write("model/own.yaml", "_target_: own.Own\ninit:\n")
    assert jobs("model=own", config_dir="mine")[0].model.plugin.arguments == {"init": None}


def test_callbacks_of_the_whole_launch_are_called(cli, store, monkeypatch):
    Path("my_callbacks.py").write_text("""import sys
from hydra.experimental.callback import Callback
class Both(Callback):
    def on_run_end(self, config, **more): print("run ended")
    def on_multirun_end(self, config, **more): print("multirun ended")
class OnlyRun(Callback):
    def on_run_end(self, config, **more): print("run ended")
class Leaving(Callback):
    def on_multirun_start(self, config, **more): sys.exit(0)
""")
    monkeypatch.syspath_prepend(Path.cwd())
    sweep, callback = ("run", "data.seed=1,2"), "+hydra.callbacks.mine._target_=my_callbacks"
    assert "multirun ended" in cli(*sweep, f"{callback}.Both").text
    assert "has on_run_end()" in cli(*sweep, f"{callback}.OnlyRun", code=2).text
    assert "sys.exit(0)" in cli(*sweep, f"{callback}.Leaving", code=2).text
    del sys.modules["my_callbacks"]
