"""Each feature from the shell and from Python, at a small size and at about ten times a usual one."""

import os
import shutil
from collections.abc import Callable
from contextlib import contextmanager, redirect_stderr
from functools import cache, partial
from importlib.util import find_spec
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd

import pipeline as gd
from tests.benchmarks.measure import fresh_stores, ours, stopwatch
from tests.helpers import ROOT, unpack_format_1

MINE = "--config-dir=mine "
RATES = "optimizer.lr=tag(log,interval(1e-3,1))"
LOGISTIC = "data=classification data.n_features=20 model=logistic model.l2=0.01"
ROWS = LOGISTIC + " data.n_samples={size} stop.max_iter=200"
STEPS = LOGISTIC + " stop=iterations stop.max_iter={size}"
# Twenty runs for each point, which make every kind of figure.
GRID = f"data.n_samples=30 data.seed=0,1 optimizer=momentum,nesterov {RATES} optimizer.momentum=0,0.3,0.5,0.7,0.9"


class Feature(NamedTuple):
    name: str
    sizes: tuple[int, ...]
    command: str  # it may name the size, and what `prepare` gave
    call: Callable[[str], object] | None = None  # given the same; by default, `run` with the command's overrides
    prepare: Callable[[int], object] = str


def launch(overrides):
    return gd.run(*overrides.removeprefix(MINE).split(), config_dir="mine" if overrides.startswith(MINE) else None)


def sweep(name, sizes, overrides, prepare=str):
    return Feature(name, sizes, f"run {overrides}", prepare=prepare)


def grid(runs):
    launch(f"{GRID} search.points={runs // 20} stop.max_iter=200 tracking.experiment=e")


def held_out(runs):
    swept = f"optimizer=gd,lbfgs model.l2=interval(0.1,1) search.points={runs // 10}"
    launch(f"data=diabetes data.folds=5 {swept} tracking.experiment=e")


def stored(name, command, call, prepare=grid):
    return Feature(name + ", runs", (40, 400) if prepare is grid else (20, 200), command, call, prepare)


def plot(kind, prepare=grid):
    def draw(_):
        gd.load("e").plot(kind).savefig("figure.pdf")

    return stored(f"`plot --kind {kind}`", f"plot e --kind {kind}", draw, prepare)


def table(name, rows, columns=10, categories=5):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(rows, columns)).round(4)).add_prefix("x")
    frame = frame.assign(town=[f"town {n}" for n in random.integers(categories, size=rows)], y=frame.sum(axis=1))
    writers = {".xlsx": frame.to_excel, ".parquet": frame.to_parquet}
    writers.get(Path(name).suffix, frame.to_csv)(name, index=False)
    return name


def read(name, sizes, prepare):
    return sweep(name, sizes, "data=table data.path={made} data.target=y stop.max_iter=100", prepare)


def libsvm(rows):
    from scipy.sparse import random_array
    from sklearn.datasets import dump_svmlight_file

    x = random_array((rows, rows), density=30 / rows, format="csr", rng=0)
    dump_svmlight_file(x, np.sign(x @ np.random.default_rng(0).normal(size=rows)), "rows.svm", zero_based=False)


def fitted(rows):
    table("new.csv", rows)
    return launch(f"data=table data.path={table('old.csv', 100)}").runs["run_id"][0]


def library(name, target):
    def describe(_):
        Path(f"mine/optimizer/{name}.yaml").write_text(f"_target_: {target}")

    return sweep(
        f"`{target}`, 2 rates, steps", (100, 2000), f"{MINE}{STEPS} optimizer={name} optimizer.lr=0.01,0.1", describe
    )


def compare(_):
    study = gd.load("e").best_per("optimizer").by("steps")
    return study.ranking(), study.latex()


SPARSE = "data=libsvm data.path=rows.svm model=logistic"
FEATURES = [
    stored("`list`", "list", lambda _: gd.experiments()),
    stored("`copy`", "copy e --to other", lambda _: gd.copy("e", "other")),
    stored("`delete`", "delete e --yes", lambda _: gd.delete("e", yes=True)),
    stored("`compare --best-per --by --latex`", "compare e --best-per optimizer --by steps --latex -", compare),
    *map(plot, ["curves", "rates", "map", "paths"]),
    *(plot(kind, held_out) for kind in ["profile", "scores", "held_out"]),
    stored("`report`", "report e", lambda _: gd.load("e").report()),
    stored("`rerun`", "rerun --experiment e", lambda _: gd.rerun(experiment="e")),
    Feature("`list` of the released store", (), "list", lambda _: gd.experiments(), lambda _: unpack_format_1(Path())),
    Feature("`predict`, rows", (100, 100_000), "predict {made} new.csv", partial(gd.predict, rows="new.csv"), fitted),
    Feature("`export`", (), "export {made} --out model", partial(gd.export, out="model"), lambda _: fitted(1)),
    read("CSV, rows", (100, 100_000), partial(table, "t.csv")),
    read("compressed CSV, rows", (100, 50_000), partial(table, "t.csv.gz")),
    read("Excel, rows", (100, 10_000), partial(table, "t.xlsx")),
    read("Parquet, rows", (100, 100_000), partial(table, "t.parquet")),
    read("CSV of 200 rows, columns", (20, 2000), partial(table, "t.csv", 200)),
    read("CSV of 20,000 rows, categories", (10, 500), partial(table, "t.csv", 20_000, 10)),
    sweep("LIBSVM with l2, rows and columns", (200, 20_000), SPARSE + " model.l2=1e-4 optimizer=lbfgs", libsvm),
    sweep("LIBSVM with l1, rows and columns", (200, 5000), SPARSE + " model.l1=3e-4 optimizer=fista", libsvm),
    sweep("5 values of l1, rows", (100, 50_000), ROWS + " model.l1=0.001,0.003,0.01,0.03,0.1 optimizer=fista"),
    sweep("bounds, rows", (100, 50_000), ROWS + " model.lower=0 model.upper=0.5"),
    sweep(
        "2 test functions, dimensions", (2, 1000), "model=rosenbrock,worst_case model.dimension={size} optimizer=lbfgs"
    ),
    sweep("`fista`, `lbfgs`, `polyak`, rows", (100, 100_000), ROWS + " optimizer=fista,lbfgs,polyak"),
    sweep("line searches, rows", (100, 100_000), ROWS + " optimizer=backtracking,barzilai_borwein"),
    sweep("`svrg`, `saga`, rows", (100, 50_000), ROWS + " optimizer=svrg,saga"),
    sweep(
        "plug-ins, rows",
        (100, 50_000),
        MINE + "data=counts data.rows={size} model=poisson optimizer=averaged,my_polyak",
    ),
    *([library("optax_adam", "optax.adam")] if find_spec("optax") else []),
    *([library("torch_adam", "torch.optim.Adam")] if find_spec("torch") else []),
    sweep("`search=tpe`, trials", (16, 160), RATES + " search=tpe search.trials={size} stop.max_iter=200"),
    sweep("a run with checkpoints, epochs", (10, 2000), STEPS + " data.n_samples=20000 optimizer.batch_size=1"),
    sweep("4 values of l2 x 5 folds, rows", (100, 50_000), ROWS.replace("0.01", "0.001,0.01,0.1,1") + " data.folds=5"),
    sweep("a held-out series, steps", (100, 50_000), STEPS + " data.n_samples=1000 data.test_fraction=0.2"),
    sweep("`stop=early`, 5 folds, rows", (100, 20_000), ROWS + " model=mlp data.folds=5 stop=early"),
    *(
        sweep(f"`experiment={preset.stem}`", (), f"experiment={preset.stem}")
        for preset in sorted(ROOT.glob("conf/experiment/*.yaml"))
    ),
]


@cache
def prepared(prepare, size):
    """A folder with a store, the documented plug-ins and what `prepare` makes; and what that gave."""
    folder = TemporaryDirectory(prefix="gdsweep-benchmark-")
    with fresh_stores(), redirect_stderr(StringIO()):
        shutil.copytree(ROOT / "docs" / "plugins", "mine")
        made = prepare(size)
        shutil.copytree(".", folder.name, copy_function=os.link, dirs_exist_ok=True)
    return folder, made


def link_or_copy(source, target):
    """Only the database is changed in place."""
    (shutil.copy if ".db" in Path(source).name else os.link)(source, target)


@contextmanager
def in_a_copy(feature, size):
    folder, made = prepared(feature.prepare, size)
    with fresh_stores(), redirect_stderr(StringIO()):
        shutil.copytree(folder.name, ".", copy_function=link_or_copy, dirs_exist_ok=True)
        yield feature.command.format(size=size, made=made), made


def from_the_shell(feature, size):
    with in_a_copy(feature, size) as (command, _):
        return ours(*command.split()).seconds


def from_python(feature, size):
    with in_a_copy(feature, size) as (command, made):
        call = partial(feature.call, made) if feature.call else partial(launch, command.removeprefix("run "))
        return stopwatch(call)[0]


def features():
    """Python's times are of a process that has made such a call already, as in a notebook."""
    print("\n| feature | sizes | shell, seconds | Python, seconds |\n|---|---|---|---|")
    for feature in FEATURES:
        sizes = feature.sizes or (None,)
        from_python(feature, sizes[0])  # imports and compiles
        times = [" / ".join(f"{way(feature, size):.2f}" for size in sizes) for way in (from_the_shell, from_python)]
        print(
            "|", " | ".join([feature.name, " / ".join(f"{size:,}" for size in feature.sizes), *times]), "|", flush=True
        )
