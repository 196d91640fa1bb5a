"""A new part is one class, one line of a registry and one YAML file, as docs/architecture.md shows."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import optimize

import pipeline
from tests.helpers import ROOT, dataset, with_ones

IMPORTS = """from dataclasses import dataclass
import numpy as np
from pipeline.problems.loss import Loss
from pipeline.problems.terms import Terms
from pipeline.support.kinds import INNER_FRACTION, POSITIVE
from pipeline.support.parts import key
"""


def test_the_documented_optimizer_and_loss_need_nothing_else(store):
    page = (ROOT / "docs" / "architecture.md").read_text()
    classes, configs = (re.findall(rf"^```{kind}\n(.*?)^```", page, re.M | re.S) for kind in ("py", "yml"))
    lines = re.findall(r"One line in `(\w+)`, `(.*?)`, and one file, `(.*?)`", page)
    for folder in ("pipeline", "conf"):
        shutil.copytree(ROOT / folder, Path("copy", folder))
    for folder, code, config, (registry, line, file) in zip(
        ("optimizers", "problems"), classes, configs, lines, strict=True
    ):
        with Path("copy", "pipeline", folder, "registry.py").open("a") as module:
            module.write(f"{IMPORTS}{code}{registry} |= {{{line}}}\n")
        Path("copy", file).write_text(config)

    def gdsweep(*arguments):
        environment = os.environ | {"PYTHONPATH": str(Path("copy").absolute())}
        done = subprocess.run(
            [sys.executable, "-m", "pipeline", *arguments], env=environment, capture_output=True, text=True
        )
        return done.stdout + done.stderr

    assert "2 converged" in gdsweep("run", "model=expectile", "optimizer=clipped", "optimizer.limit=1,5")
    assert "2 identical" in gdsweep("rerun", "--experiment", "regression")
    assert "optimizer.limit must be a number above 0" in gdsweep("run", "optimizer=clipped", "optimizer.limit=0")
    x, y = with_ones(dataset().x), dataset().y
    best = optimize.least_squares(
        lambda t: (x @ t - y) * np.where(x @ t < y, 0.9, 0.1) ** 0.5, [0, 0], xtol=1e-14, ftol=1e-14
    ).x
    study = pipeline.load()  # this package knows neither part, and still reads their records
    assert list(study.runs["theta/x1"]) == pytest.approx([best[1]] * 2)
    assert study.histories(theta=True)["theta/intercept"].iloc[-1] == pytest.approx(best[0])
