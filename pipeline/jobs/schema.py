"""Every key: the values it takes and the jobs it applies to. The defaults are in conf/."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from pipeline.jobs.kinds import (
    FLAG,
    FRACTION,
    INNER_FRACTION,
    NOT_NEGATIVE,
    POSITIVE,
    SEED,
    Choice,
    Kind,
    ListOf,
    Number,
    Or,
    Text,
    whole,
)
from pipeline.support.errors import GdsweepError, did_you_mean

Settings = Mapping[str, Any]  # flat, under the names typed on the command line

MAX_JOBS = 200_000
MAX_STEPS = 10_000_000

GENERATED = ("regression", "origin_line", "classification", "conditioned", "curve")
SHIPPED = ("iris", "diabetes", "breast_cancer")
LINE_SEARCHES = ("backtracking", "barzilai_borwein")
OPTIONS = {
    "data": (*GENERATED, *SHIPPED, "table"),
    "model": ("linear", "logistic", "adaline", "huber", "svm", "softmax", "mlp"),
    "optimizer": ("gd", "momentum", "nesterov", "adagrad", "rmsprop", "adam", *LINE_SEARCHES),
    "init": ("zeros", "ones", "uniform", "normal", "given"),
    "stop": ("relative", "gradient", "loss_change", "iterations"),
    "search": ("grid", "zip", "random", "tpe"),
}
JOB_GROUPS = ("data", "model", "optimizer", "init", "stop")
PLUGIN_GROUPS = ("data", "model", "optimizer")
SERIES = ("loss", "gap", "grad_norm", "theta")


@dataclass(frozen=True)
class Key:
    kind: Kind
    options: tuple[str, ...] = ()  # of its group; none means all, plug-ins too
    needs: str = ""  # in words, what `applies` asks for
    applies: Callable[[Settings], bool] | None = None  # sees the keys that stand before this one

    @property
    def bare_kind(self) -> Kind:
        return self.kind.kind if isinstance(self.kind, Or) else self.kind


def _schedule_in(*schedules: str) -> dict[str, Any]:
    needs = "optimizer.schedule=" + " or ".join(schedules)
    return {"needs": needs, "applies": lambda job: job.get("optimizer.schedule") in schedules}


_TABLE = ("table",)
_NAMES = Or(ListOf(Text(), "a list of names, such as [a,b]"), None)
JOB_KEYS = {
    "data.n_samples": Key(whole(2, 100_000_000), GENERATED),
    "data.n_features": Key(whole(1, 20_000), ("regression", "classification", "conditioned")),
    "data.n_classes": Key(whole(2, 100), ("classification",)),
    "data.noise": Key(NOT_NEGATIVE, ("regression", "origin_line", "conditioned", "curve")),
    "data.condition": Key(Number("a number from 1 to 1e24", 1, 1e24), ("conditioned",)),
    "data.path": Key(Text("the path of a file"), _TABLE),
    "data.target": Key(Or(Text("a column's name"), None), (*SHIPPED, "table")),
    "data.features": Key(_NAMES, (*SHIPPED, "table")),
    "data.classes": Key(_NAMES, ("iris",)),
    "data.separator": Key(Or(Text("a character, tab or space"), None), _TABLE),
    "data.decimal": Key(Or(Choice((".", ",")), None), _TABLE),
    "data.header": Key(Or(FLAG, None), _TABLE),
    "data.encoding": Key(Or(Text("an encoding, such as cp1252"), None), _TABLE),
    "data.sheet": Key(Or(Text("a sheet's name or number"), None), _TABLE),
    "data.standardize": Key(FLAG),
    "data.degree": Key(whole(1, 30)),
    "data.test_fraction": Key(FRACTION),
    "data.seed": Key(
        SEED,
        needs="generated data, or a data.test_fraction above 0",
        applies=lambda job: job["data"] in GENERATED or "data._target_" in job or job["data.test_fraction"] > 0,
    ),
    "model.intercept": Key(FLAG),
    "model.l2": Key(NOT_NEGATIVE),
    "model.delta": Key(Or(POSITIVE, "auto"), ("huber",)),
    "model.hidden": Key(whole(1, 4096), ("mlp",)),
    "model.task": Key(Choice(("auto", "regression", "classification")), ("mlp",)),
    "optimizer.lr": Key(Or(POSITIVE, "auto")),
    "optimizer.momentum": Key(FRACTION, ("momentum", "nesterov")),
    "optimizer.rho": Key(FRACTION, ("rmsprop",)),
    "optimizer.beta1": Key(FRACTION, ("adam",)),
    "optimizer.beta2": Key(FRACTION, ("adam",)),
    "optimizer.eps": Key(POSITIVE, ("adagrad", "rmsprop", "adam")),
    "optimizer.armijo": Key(INNER_FRACTION, LINE_SEARCHES),
    "optimizer.shrink": Key(Number("a number from 0.01 to 0.9", 0.01, 0.9), LINE_SEARCHES),
    "optimizer.batch_size": Key(Or(whole(1, 100_000_000), None)),
    "optimizer.seed": Key(SEED, needs="optimizer.batch_size", applies=lambda job: "optimizer.batch_size" in job),
    "optimizer.schedule": Key(
        Choice(("auto", "constant", "step", "inverse_time", "cosine")),
        needs="an optimizer without a line search",
        applies=lambda job: job["optimizer"] not in LINE_SEARCHES,
    ),
    "optimizer.decay": Key(Number("a number above 0 and at most 1", 0, 1, open_below=True), **_schedule_in("step")),
    "optimizer.decay_steps": Key(Or(whole(1, MAX_STEPS), "auto"), **_schedule_in("step", "inverse_time")),
    "init.seed": Key(SEED, ("uniform", "normal")),
    "init.theta": Key(ListOf(Number("a number", -1e100, 1e100), "a list of numbers, such as [0,1]"), ("given",)),
    "stop.tol": Key(Or(NOT_NEGATIVE, "auto"), ("relative", "gradient", "loss_change")),
    "stop.max_iter": Key(whole(1, MAX_STEPS)),
}
LAUNCH_KEYS = {
    "search.points": Key(whole(1, MAX_JOBS), ("grid", "zip")),
    "search.trials": Key(whole(1, MAX_JOBS), ("random", "tpe")),
    "search.seed": Key(SEED, ("random", "tpe")),
    "search.metric": Key(
        Choice(("speed", "final_loss", "final_gap", "iterations", "r2", "accuracy", "test_r2", "test_accuracy")),
        ("tpe",),
    ),
    "tracking.uri": Key(Or(Text("a URI"), None)),
    "tracking.experiment": Key(Or(Text("a name"), None)),
    "tracking.series": Key(ListOf(Choice(SERIES), f"a list from {', '.join(SERIES)}, such as [loss,gap]", True)),
    "tracking.keep_data": Key(FLAG),
    "tracking.artifacts": Key(Or(Text("a folder or URI"), None)),
    "cluster.address": Key(Or(Text("local, or a Dask scheduler's address"), None)),
    "force": Key(FLAG),
    "dry_run": Key(FLAG),
}
KEYS = JOB_KEYS | LAUNCH_KEYS


def checked(key: str, value: Any) -> Any:
    kind = KEYS[key].kind
    try:
        return kind(value)
    except (ValueError, TypeError, OverflowError):
        found = "it is not set" if value is None else f"got {value!r:.80}"
        hint = " A sweep's values go without brackets: a,b." * isinstance(value, list) * ("list" not in kind.wants)
        raise GdsweepError(f"{key} must be {kind.wants}; {found}.{hint}") from None


def unknown_key(key: str, also: Settings | None = None) -> GdsweepError:
    known = [*KEYS, *OPTIONS, "experiment", *(also or {})]
    group, _, last = key.rpartition(".")
    alias = {"learning_rate": "lr", "alpha": "lr", "iterations": "max_iter", "epochs": "max_iter"}.get(last, last)
    elsewhere = [name for name in KEYS if name.endswith(f".{alias}")]
    hint = f" Did you mean {' or '.join(elsewhere)}?" if elsewhere else did_you_mean(key, known)
    siblings = [name.partition(".")[2] for name in known if group and name.startswith(f"{group}.")]
    rest = f" The keys of {group} are {', '.join(dict.fromkeys(siblings))}." if siblings else " See gdsweep run --help."
    return GdsweepError(f"Unknown key {key}.{hint or rest}")


def unused_key(key: str) -> GdsweepError:
    spec, group = KEYS[key], key.partition(".")[0]
    return GdsweepError(
        f"{key} applies to no job here: it needs {spec.needs or f'{group}=' + ' or '.join(spec.options)}."
    )
