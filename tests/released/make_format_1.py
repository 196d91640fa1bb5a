"""How format_1.tar.xz and format_1.csv were written, by commit cc82fe7. See README.md."""

import csv
import os
import platform
import shutil
import sqlite3
import tarfile
import tempfile
from contextlib import chdir, closing
from pathlib import Path

from launches import FORCED, LAUNCHES

from pipeline.cli import main

HERE = Path(__file__).resolve().parent
FOLDER = Path("/srv/study")  # the store records where it was written

PLUGINS = {
    "data/counts.yaml": "_target_: counts.counts\nrows: 60\n",
    "data/counts.py": """\
import numpy as np


def counts(rows, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 2))
    return x, rng.poisson(np.exp(1 + x @ [0.5, -0.3]))
""",
    "model/poisson.yaml": "_target_: poisson.Poisson\n",
    "model/poisson.py": """\
import numpy as np


class Poisson:
    convex = True

    def loss(self, theta, x, y):
        scores = x @ theta
        return np.mean(np.exp(scores) - y * scores)

    def gradient(self, theta, x, y):
        return (np.exp(x @ theta) - y) @ x / len(y)

    def predict(self, theta, x):
        return np.exp(x @ theta)
""",
    "optimizer/averaged.yaml": "_target_: steps.Averaged\nmemory: 0.5\n",
    "optimizer/heavy.yaml": "_target_: steps.Heavy\nfriction: 0.75\n",
    "optimizer/fragile.yaml": "_target_: steps.Fragile\n",
    "optimizer/steps.py": """\
import numpy as np


class Averaged:
    def __init__(self, memory):
        self.memory = memory

    def init(self, theta):
        return np.zeros_like(theta)

    def update(self, theta, gradient, state, lr):
        average = self.memory * state + (1 - self.memory) * gradient
        return theta - lr * average, average


class Heavy:
    vectorized = True

    def __init__(self, friction):
        self.friction = friction

    def init(self, theta):
        return {"velocity": np.zeros_like(theta)}

    def update(self, theta, gradient, state, lr):
        velocity = (1 - self.friction) * state["velocity"] - lr * gradient
        return theta + velocity, {"velocity": velocity}


class Fragile:
    def init(self, theta):
        return 0

    def update(self, theta, gradient, state, lr):
        if state == 5:
            raise RuntimeError("five steps are enough")
        return theta - lr * gradient, state + 1
""",
}


def shops():
    """Of 31 rows, two lack an area, three have the region NA, and the last is a total."""
    regions = ["east", "north", "south", "North", "east", "SOUTH", "north", "NA", "south"]
    rows = []
    for shop in range(30):
        area, staff = 40 + shop * 37 % 61, 2 + shop * 5 % 7
        sales = 3 * area + 11 * staff + 9 * (shop % 3) + shop * 13 % 17
        rows.append([101 + shop, f"visited in week {shop + 1}", regions[shop % 9], area, staff, sales])
    rows[4][3] = rows[19][3] = ""
    totals = [sum(row[column] or 0 for row in rows) for column in (3, 4, 5)]
    return [["id", "remark", "region", "area", "staff", "sales"], *rows, ["Total", "", "", *totals]]


def unlabelled_sum():
    """The last row is the sum of the others, and nothing says so."""
    rows = [[3 + row * 7 % 11, 20 + row * 5 % 13, 50 + row * 7 % 11 * 4 + row % 3] for row in range(12)]
    return [["crates", "hours", "cost"], *rows, [sum(column) for column in zip(*rows, strict=True)]]


def average_row():
    """Average is one of the grades, and the last row's numbers are no mean."""
    grades = ["Good", "Poor", "Fair"] * 4
    rows = [[grade, 5 + row * 7 % 11, 90 - row * 7 % 11 * 3 + row % 3 * 5] for row, grade in enumerate(grades)]
    return [["grade", "age", "price"], *rows, ["Average", 19, 41]]


def private():
    rows = [[row % 5, 60 + row * 7 % 11, 2 * (row % 5) + row % 3] for row in range(14)]
    return [["dose", "weight", "response"], *rows]


def write_csv(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)


def gdsweep(*arguments):
    return main(arguments)


def write_store():
    for name, text in PLUGINS.items():
        Path("mine", name).parent.mkdir(parents=True, exist_ok=True)
        Path("mine", name).write_text(text)
    for table in (shops, unlabelled_sum, average_row, private):
        write_csv(Path(f"{table.__name__}.csv"), table())
    for launch in LAUNCHES:
        launch.start(gdsweep)
    FORCED.start(gdsweep, "force=true")


def write_pins():
    query = """
        SELECT experiments.name, runs.name, job.value, verdict.value FROM runs JOIN experiments USING (experiment_id)
        JOIN tags job ON job.run_uuid = runs.run_uuid AND job.key = 'job_id'
        JOIN tags verdict ON verdict.run_uuid = runs.run_uuid AND verdict.key = 'status'
        WHERE runs.lifecycle_stage = 'active' ORDER BY 1, 2, 3"""
    with closing(sqlite3.connect("runs/mlflow.db")) as database:
        write_csv(HERE / "format_1.csv", [("experiment", "name", "job_id", "status"), *database.execute(query)])


def write_archive():
    def ownerless(member):
        member.uname = member.gname = ""
        return member

    with tarfile.open(HERE / "format_1.tar.xz", "x:xz") as archive:
        for path in sorted(Path().iterdir()):
            archive.add(path, filter=ownerless)


if __name__ == "__main__":
    if (HERE / "format_1.tar.xz").exists():
        raise SystemExit("format_1.tar.xz exists, and is never written again.")
    os.environ["LOGNAME"] = "user"
    platform.node = lambda: "host"
    FOLDER.mkdir()
    tempfile.tempdir = str(FOLDER)  # data from Python passes through a file, whose path is recorded
    try:
        with chdir(FOLDER):
            write_store()
            write_pins()
            write_archive()
    finally:
        shutil.rmtree(FOLDER)
