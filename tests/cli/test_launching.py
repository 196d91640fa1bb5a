"""A launch among other programs: MLflow's variables, users' code that exits, pipes and terminals."""

import fcntl
import os
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

import pipeline
from pipeline.data.generators import Generator
from pipeline.support.errors import GdsweepError
from tests.helpers import GDSWEEP, shell

TWO = "data.seed=1,2"


def test_mlflows_variable_names_the_experiment(cli, store, monkeypatch):
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "team")
    assert pipeline.run("experiment=fixed_iterations", TWO).name == "team"
    assert pipeline.run("tracking.experiment=typed", TWO).name == "typed"
    assert cli("compare").out.startswith("team") and cli("compare", "typed").out.startswith("typed")
    assert pipeline.vary(pipeline.load("typed").stored[0].id, "model.l2=1,2").name == "typed"


def test_mlflows_variable_gives_the_experiments_id(cli, store, monkeypatch):
    first = pipeline.run("tracking.experiment=first", TWO).stored[0].experiment_id
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", first)
    assert "only in the store that MLFLOW_TRACKING_URI names" in cli("run", code=2).text
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{store}")
    assert pipeline.run("data.seed=3,4").name == "first"
    assert "only in the store" in cli("run", "tracking.uri=other.db", code=2).text
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "second")
    assert "named 'second', as MLFLOW_EXPERIMENT_NAME asks" in cli("run", code=2).text
    monkeypatch.delenv("MLFLOW_EXPERIMENT_NAME")
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", "77")
    assert "MLFLOW_EXPERIMENT_ID=77 is no experiment" in cli("run", "dry_run=true", code=2).text


PLUGINS = """import os, sys
import numpy as np
def at(place):
    if place == os.environ["LEAVE_AT"]: sys.exit()
at("import")
class model:
    def __init__(self): at("model")
    def loss(self, theta, x, y): at("loss"); return np.mean((x @ theta - y) ** 2) / 2
    def gradient(self, theta, x, y): at("gradient"); return (x @ theta - y) @ x / len(y)
    def predict(self, theta, x): at("predict"); return x @ theta
class optimizer:
    def __init__(self): at("optimizer")
    def init(self, theta): at("init")
    def update(self, theta, gradient, state, lr): at("update"); return theta - lr * gradient, state
def data():
    at("data"); x = np.linspace(-1, 1, 9)
    return x[:, None], 2 * x
"""
OWN = "--config-dir", "mine", "data=own", "model=own", "optimizer=own", "optimizer.lr=0.5,0.6", "stop.max_iter=5"


@pytest.fixture
def leave_at(store, monkeypatch):
    for group in ("data", "model", "optimizer"):
        Path("mine", group).mkdir(parents=True)
        Path("mine", group, "own.yaml").write_text(f"_target_: leaving.{group}\n")
    Path("mine/leaving.py").write_text(PLUGINS)
    return lambda place: monkeypatch.setenv("LEAVE_AT", place)


@pytest.mark.parametrize("place", ["import", "model", "optimizer"])
def test_a_plugin_that_exits_as_it_is_made_is_refused(cli, leave_at, place):
    leave_at(place)
    assert "SystemExit" in cli("run", *OWN, code=2).text


@pytest.mark.parametrize("place", ["data", "loss", "gradient", "predict", "init", "update"])
def test_a_plugin_that_exits_at_work_fails_its_jobs(cli, leave_at, place):
    leave_at(place)
    assert "leaving.py, line 4" in cli("run", *OWN, code=1).text
    assert list(pipeline.load().runs["status"]) == ["failed"] * 2


def test_a_plugin_that_exits_later_is_named(cli, leave_at):
    leave_at("nowhere")
    cli("run", *OWN)
    run_id, allow = pipeline.load().stored[0].id, ("--allow", "mine/leaving.py")
    Path("new.csv").write_text("x1\n1\n2\n")
    leave_at("predict")
    assert "SystemExit" in cli("predict", run_id, "new.csv", *allow, code=2).text
    assert "SystemExit" in cli("show", run_id, *allow, code=2).text
    assert "SystemExit" in cli("rerun", run_id, *allow, code=1).text


def ending(arguments, **streams):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    done = subprocess.run([*GDSWEEP, *arguments], env=environment, timeout=120, **{"stderr": subprocess.PIPE} | streams)
    return done.returncode, (done.stderr or b"").decode()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("command", ["--help", "compare", "compare --csv -"], ids=["argparse", "rich", "bytes"])
def test_output_that_has_nowhere_to_go(store, command):
    pipeline.run(TWO)
    reader, writer = os.pipe()
    with os.fdopen(writer, "wb") as pipe, Path("/dev/full").open("wb") as full_disk:
        assert ending(command.split(), stdout=full_disk) == (
            2,
            "gdsweep: Cannot use the output: No space left on device.\n",
        )
        fcntl.fcntl(writer, fcntl.F_SETFL, os.O_NONBLOCK)
        with suppress(BlockingIOError):
            while os.write(writer, bytes(4096)):
                pass
        code, message = ending(command.split(), stdout=pipe)
        assert code == 2 and message.startswith("gdsweep: Cannot use the output") and message.count("\n") == 1
        os.close(reader)
        assert ending(command.split(), stdout=pipe) == (141, "")


def test_closed_streams_change_no_exit_code(store):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as pipe:
        assert ending(["compare"], stderr=pipe)[0] == 2  # there are no runs
    pipeline.run(TWO)
    assert ending(["compare", "--csv", "-"], preexec_fn=lambda: os.close(1)) == (0, "")


def test_a_name_that_the_terminal_cannot_show(store):
    pipeline.run(TWO, "tracking.experiment=Dämpfung")
    assert shell("compare", env=os.environ | {"PYTHONIOENCODING": "ascii"}).stdout.startswith(r"D\xe4mpfung")


@pytest.mark.parametrize(
    "arguments",
    [
        ["run", "data=table", "data.path=t.csv", "data.target=z"],
        ["run", "data=table", "data.path={}.csv"],
        ["run", "{}"],
        ["run", "--{}"],
        ["run", "--config-dir", "{}"],
        ["compare", "{}"],
        ["compare", "--uri", "{}.db"],
        ["compare", "--{}"],
        ["compare", "--csv", "t.csv/{}"],
        ["show", "{}"],
    ],
    ids=" ".join,
)
def test_no_message_holds_a_users_control_codes(cli, store, arguments):
    codes = "\x1b]0;title\x07\x9b2J\u202e"
    pipeline.run(TWO)
    Path("t.csv").write_text("a\x1b[2J,b\n1,2\n2,5\n3,7\n")
    message = cli(*(argument.format(codes) for argument in arguments), code=2).err
    assert r"\x1b" in message and message.rstrip("\n").isprintable()


@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        ("data.n_samples=100,100000000 data.n_features=3", "100,000,000 x 3 numbers"),
        ("data=curve data.n_samples=100000000 data.degree=1,3", "data.degree=3 gives"),
        ("data.n_features=1000 model=linear,mlp model.hidden=500", "501,001 parameters"),
        ("data=classification data.n_features=5000 data.n_classes=100 model=softmax", "500,100 parameters"),
        ("data.n_features=5000 tracking.series=[theta]", "theta in tracking.series"),
    ],
)
def test_sizes_are_checked_before_any_data_is_made(monkeypatch, sweep, message):
    monkeypatch.setattr(Generator, "load", lambda *arguments: pytest.fail("data was made"))
    with pytest.raises(GdsweepError, match=message):
        pipeline.run(*sweep.split())
