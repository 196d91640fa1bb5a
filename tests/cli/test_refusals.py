"""Bad input gets one clear message, and nothing is stored."""

from pathlib import Path

import pytest

CASES = {
    "optimizer.lrr=1": "Did you mean optimizer.lr?",
    "lr=1": "Did you mean optimizer.lr?",
    "+optimizer.foo=1": "Unknown key optimizer.foo",
    "optimizer.foo=1,2": "Unknown key optimizer.foo",
    "foo=1,2": "Unknown key foo",
    "tracking.url=x": "Did you mean tracking.uri?",
    "optimizer=adamm": "Did you mean adam?",
    "optimizer=gd,sgd": "The options are",
    "optimizer=qhm": "name its folder with --config-dir",
    "experiment=rates": "learning_rates",
    "experiment=restarts,optimizers": "one value a launch",
    "experiment=restarts experiment=optimizers": "preset",
    "optimizer.lr=-0.1": "optimizer.lr must be a number above 0, a multiple such as 1.9/L, or auto",
    "optimizer.lr=0.1,fast": "got 'fast'",
    "optimizer.lr=nan": "optimizer.lr must be",
    "optimizer.lr=true": "optimizer.lr must be",
    "optimizer.lr=": "optimizer.lr must be",
    "optimizer.lr=0.1,": "Cannot read optimizer.lr",
    "optimizer.lr": "KEY=VALUE",
    "--lr=0.1": "KEY=VALUE",
    "stop.max_iter=1.5": "whole number",
    "stop.max_iter=1e9": "10,000,000",
    "init=given": "init.theta must be",
    "init=given init.theta=[1,2,3]": "init.theta has 3 values, but this model takes 2",
    "init=given init.theta=1,2": "init.theta=[1,2]",
    "init.seed=range(3)": "init=uniform or normal",
    "optimizer.momentum=0.5": "optimizer=momentum or nesterov",
    "stop=iterations stop.tol=1": "applies to no job",
    "search.trials=5": "search=random or tpe",
    "data=table": "data.path must be",
    "data=table data.path=nowhere.csv": "no file",
    "data=table data.path=.": "folder",
    "data=iris data.features=a,b": "'data.features=[a,b]'",
    "data=iris model=softmax data.features=[sepal_lenght]": "Did you mean sepal_length?",
    "optimizer.lr=range(5,1)": "empty",
    "optimizer=glob(z*)": "empty",
    "optimizer.lr=0.1,0.2 optimizer.lr=0.3": "given twice",
    "optimizer.lr=tag(log,range(1,5))": "needs an interval",
    "optimizer.lr=tag(log,interval(0,1))": "above 0",
    "search=zip optimizer.lr=1,2 model.l2=1,2,3": "one length",
    "search=random": "something to search",
    "search=tpe optimizer.lr=interval(-1,1)": "optimizer.lr must be",
    "search=tpe optimizer.lr=interval(0.1,1) search.metric=test_r2": "Set data.test_fraction",
    "search=tpe optimizer.batch_size=interval(1.2,1.8)": "no whole number",
    "data.seed=range(1000000000)": "the limit is 200,000",
    "data.seed=range(1000) data.noise=range(1000)": "1,000,000 jobs",
    "tracking.experiment=a,b": "one value a launch",
    "tracking.series=[los]": "tracking.series must be",
    "tracking.uri=somewhere": "names no store",
    "data=iris model=logistic": "model=softmax or mlp",
    "model=svm": "model=linear, huber or mlp",
    "data=breast_cancer": "model=logistic",
    "optimizer=backtracking optimizer.batch_size=8": "These do: gd",
    "data.test_fraction=0.999": "Lower it",
    "data.n_features=100 data.degree=5": "the limit is 20,000",
    "data.n_samples=100000000 data.n_features=100": "the limit is 250,000,000",
    "data.noise=1e200": "Change its unit",
    "hydra/sweeper=basic": "own sweeper",
    "--config-dir nowhere": "not a folder",
    "--cfg job optimizer.lrr=1": "Unknown key",
}


@pytest.mark.parametrize(("arguments", "message"), CASES.items())
def test_run(cli, arguments, message):
    printed = cli("run", *arguments.split(), code=2)
    assert message in printed.text and printed.err.count("\n") == 1
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "empty"), (b"a,b\n", "header"), (b"a,b\n1,2\ninf,3\n2,4\n", "infinite"), (bytes(range(256)) * 9, "binary")],
)
def test_bad_tables(cli, content, message):
    Path("t.csv").write_bytes(content)
    assert message in cli("run", "data=table", "data.path=t.csv", code=2).text
    assert not Path("runs").exists()


@pytest.mark.parametrize("command", ["compare", "report", "ui", "show abc", "rerun abc", "predict abc t.csv"])
def test_reading_commands_create_no_store(cli, command):
    assert "gdsweep run experiment=learning_rates" in cli(*command.split(), code=2).text
    assert not list(Path().iterdir())


def test_unknown_names_list_the_nearest(cli, store):
    assert "gdsweep run" in cli("compare", code=2).text
    printed = cli("run", "optimizer.lr=0.1,0.2", "tracking.experiment=rates").out
    assert "The nearest: rates" in cli("compare", "rate", code=2).text
    nearest = cli("show", "0123456789", code=2).text.split("The nearest: ")[1]
    assert nearest[:8] in printed


@pytest.mark.parametrize("content", [b"not a database, though long enough to be taken for one", None])
def test_a_file_that_is_no_store_is_left_alone(cli, content):
    from tests.helpers import sql

    Path("x.db").write_bytes(content) if content else sql("CREATE TABLE mine (a)", file="x.db")
    before = Path("x.db").read_bytes()
    assert "x.db" in cli("run", "tracking.uri=x.db", code=2).text
    assert Path("x.db").read_bytes() == before
