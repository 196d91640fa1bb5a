"""The launches that wrote format_1.tar.xz, in their order. They run in the folder that the archive unpacks to."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

import pipeline

OPTIMIZERS = "gd,momentum,nesterov,adagrad,rmsprop,adam,backtracking,barzilai_borwein"
CONDITIONED = "data=conditioned data.n_samples=40 data.n_features=3 data.condition=5"
LARGE = "data.n_samples=1500 data.n_features=8"  # over 8,192 numbers, so it is worked on in tiles
ORIGIN_LINE = "data=origin_line model.intercept=false optimizer.lr=1"
THINNED = 4200  # past 4,096 steps, theta is not kept at each one
TWO_RATES = "optimizer.lr=auto,0.3"  # two jobs, since a lone one stores its plots


def arrays():
    """Exact in binary, so the same on any machine."""
    row = np.arange(24)
    x = np.c_[row * 7 % 11, row * 5 % 13] / 4
    return x, 3 + 2 * x[:, 0] - x[:, 1] + row * 3 % 7 / 8


def frame():
    x, y = arrays()
    soil = pd.Categorical(["sand", "clay", "loam"] * 8, categories=["sand", "loam", "clay"])
    return pd.DataFrame({"water": x[:, 0], "soil": soil, "height": y + soil.codes})


class Launch(NamedTuple):
    experiment: str
    overrides: str
    series: str = ""
    max_iter: int = 40
    data: Callable | None = None  # gives the data, for a launch from Python
    parent: str | None = None  # the name of the run to vary, for `rerun ID KEY=VALUE`

    @property
    def settings(self):
        shared = f"tracking.experiment={self.experiment} tracking.series=[{self.series}] stop.max_iter={self.max_iter}"
        return f"{self.overrides} {shared}".split()

    def start(self, command, *more):
        """Launch it. `command` takes the arguments of gdsweep."""
        if self.data:
            return pipeline.run(*self.settings, *more, data=self.data())
        if self.parent:
            (run_id,) = pipeline.load(self.experiment).runs.query("name == @self.parent")["run_id"]
            return command("rerun", run_id, *self.settings, *more)
        return command("run", "--config-dir", "mine", *self.settings, *more)


def table(name, overrides=""):
    return Launch(name, f"data=table data.path={name}.csv {TWO_RATES} {overrides}")


# Launched a second time with force=true, which left its first runs deleted.
FORCED = Launch("starts", "init=ones,normal,given init.theta=[1,2]", "loss")

# Their tables are read by other rules today, so launching them again makes new jobs or asks a question.
READ_DIFFERENTLY = {"shops", "unlabelled_sum", "average_row"}

LAUNCHES = [
    Launch("optimizers", f"{CONDITIONED} optimizer={OPTIMIZERS}", "gap"),
    Launch("rates", f"{CONDITIONED} optimizer={OPTIMIZERS} optimizer.lr=0.05 stop=iterations", max_iter=20),
    Launch("statuses", "optimizer.lr=0.001,0.9,3", "loss,gap,grad_norm,theta"),
    Launch("statuses", "model.l2=0.1,1 optimizer.lr=0.5", "loss", max_iter=60, parent="lr=0.9"),
    Launch("stops", "search=zip stop=gradient,loss_change stop.tol=1e-4,100 optimizer.lr=0.5", "loss"),
    FORCED,
    Launch("origin_line", f"{ORIGIN_LINE} init=uniform init.seed=0,1 stop=iterations", max_iter=THINNED),
    Launch("schedules", "optimizer.schedule=step,inverse_time,cosine optimizer.decay_steps=10 optimizer.lr=0.2"),
    Launch("mini_batches", f"{CONDITIONED} optimizer=gd,adam optimizer.batch_size=16", "loss"),
    Launch("diabetes", "data=diabetes model=linear,huber model.l2=0.5 data.test_fraction=0.25"),
    Launch("breast_cancer", "data=breast_cancer model=adaline,logistic,svm model.l2=0.1"),
    Launch("iris", "data=iris model=softmax,mlp model.hidden=3 model.l2=0.01 data.test_fraction=0.2"),
    Launch("curve", "search=zip data=curve model=linear,mlp model.hidden=3 data.degree=3,1"),
    Launch("large", f"search=zip data=classification {LARGE} model=logistic,softmax optimizer.batch_size=null,500"),
    Launch("large", f"{LARGE} model=linear,huber"),
    Launch("plotted", "data=classification model=logistic model.l2=0.1", "loss,gap", max_iter=200),
    Launch("arrays", TWO_RATES, data=arrays),
    Launch("frame", TWO_RATES, data=frame),
    Launch("plugins", "data=counts model=poisson optimizer=gd,averaged,heavy,fragile optimizer.lr=0.1", "loss"),
    Launch("shops", "data=table data.path=shops.csv data.test_fraction=0,0.25", max_iter=200),
    table("unlabelled_sum"),
    table("average_row"),
    table("private", "tracking.keep_data=false"),
]
