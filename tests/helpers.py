"""Ways to drive gdsweep that many tests share."""

import json
import socket
import sqlite3
import subprocess
import sys
import tarfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np

from pipeline.api.study import load
from pipeline.data.library import DataLibrary
from pipeline.engine.batches import batches
from pipeline.engine.preflight import Preflight
from pipeline.engine.solve import Solver
from pipeline.jobs.app import launch
from pipeline.jobs.automatic import problem_for

ROOT = Path(__file__).parents[1]
GDSWEEP = [str(Path(sys.executable).with_name("gdsweep"))]


def jobs(*overrides, config_dir=None):
    return launch(lambda plan: next(plan.rounds()), overrides, config_dir)


def admitted(*overrides, config_dir=None):
    """The jobs with their ids, and the preflight that has their data."""
    preflight = Preflight(DataLibrary())
    return preflight.admit(jobs(*overrides, config_dir=config_dir)), preflight


def solved(sweep, preflight, parts=1):
    steps = Solver().solve_all(batches(sweep, preflight, parts))
    found = {record.job_id: record.result for step in steps for record in step.records}
    return {job.name: found[job.id] for job in sweep}


def results(*overrides, config_dir=None):
    """By run name, without a store."""
    return solved(*admitted(*overrides, config_dir=config_dir))


def result(*overrides, config_dir=None):
    (only,) = results(*overrides, config_dir=config_dir).values()
    return only


def dataset(*overrides, config_dir=None):
    return DataLibrary().load(jobs(*overrides, config_dir=config_dir)[0].data)


def problem_of(*overrides, config_dir=None):
    job = jobs(*overrides, config_dir=config_dir)[0]
    return problem_for(job.model, job.data, DataLibrary().load(job.data))


def theta(outcome):
    return np.array(list(outcome.theta.values()))


def bits(outcome):
    history = {name: values.tobytes() for name, values in outcome.history.arrays().items()}
    return outcome.status, outcome.reason, outcome.theta, outcome.metrics, history


def with_ones(x):
    return np.c_[np.ones(len(x)), x]


def write_table(path, x, y):
    names = [f"x{number}" for number in range(1, np.shape(x)[1] + 1)]
    np.savetxt(path, np.c_[x, y], delimiter=",", header=",".join([*names, "y"]), comments="", fmt="%.17g")
    return "data=table", f"data.path={path}"


def documents(rows, words, non_zeros, seed=0):
    """Sparse rows of length 1 whose columns are as unevenly used as words, and scores that depend on them."""
    from scipy import sparse

    rng, shares = np.random.default_rng(seed), 1 / (np.arange(words) + 20)
    places = rng.integers(rows, size=non_zeros), rng.choice(words, non_zeros, p=shares / shares.sum())
    x = sparse.csr_array((rng.uniform(0.5, 1.5, non_zeros), np.array(places, np.int32)), (rows, words))
    x.data /= np.repeat(np.sqrt((x * x).sum(axis=1)), np.diff(x.indptr))
    return x, x @ rng.normal(0, 4, words) + rng.logistic(size=rows)


def write_libsvm(path, x, y):
    from sklearn.datasets import dump_svmlight_file

    dump_svmlight_file(x, y, str(path), zero_based=False)
    return "data=libsvm", f"data.path={path}"


def unpack_format_1(folder="."):
    with tarfile.open(ROOT / "tests" / "released" / "format_1.tar.xz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)  # Python has it from 3.11.4
        archive.extractall(folder)


def shell(*arguments, **options):
    return subprocess.run([*GDSWEEP, *arguments], capture_output=True, text=True, timeout=300, **options)


def sql(query, *arguments, file="runs/mlflow.db"):
    with closing(sqlite3.connect(file, timeout=60)) as database, database:
        return database.execute(query, arguments).fetchall()


def artifacts_of(run_id, root="runs"):
    (folder,) = Path(root, "artifacts").glob(f"*/{run_id}/artifacts")
    return folder


def edit_result(run_id, change):
    file = artifacts_of(run_id) / "result.json"
    content = json.loads(file.read_text())
    change(content)
    file.write_text(json.dumps(content))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)


def fingerprint(study):
    """What must be the same wherever a sweep ran and wherever it is stored."""
    return sorted(
        (run.job_id, run.name, run.status, dict(run.params), {**run.metrics, "seconds": None}) for run in study.stored
    )


def comparison(experiment=None):
    """All that is compared of an experiment. Users may rename runs."""
    study = load(experiment)
    return study.winner, study.ranking().to_csv(), study.runs.drop(columns=["name", "rerun_of"]).to_csv()


def spoil_tags(how):
    """Of every run and experiment. Swapped, each run has those of the next in its experiment."""
    for table in ("tags", "experiment_tags"):
        if how == "deleted":
            sql(f"DELETE FROM {table}")
        elif how == "garbled":
            sql(f"UPDATE {table} SET value = '[1, oops'")
    if how == "swapped":
        ids = [id for (id,) in sql("SELECT run_uuid FROM runs ORDER BY experiment_id, start_time")]
        earlier, tags = dict(zip(ids[1:] + ids[:1], ids, strict=True)), sql("SELECT key, value, run_uuid FROM tags")
        with closing(sqlite3.connect("runs/mlflow.db")) as database, database:
            database.execute("DELETE FROM tags")
            rows = [(key, value, earlier[id]) for key, value, id in tags]
            database.executemany("INSERT INTO tags (key, value, run_uuid) VALUES (?, ?, ?)", rows)
