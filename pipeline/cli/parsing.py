"""The subcommands and their arguments, but for those of `run`, which are Hydra's."""

import argparse
from typing import Any

from pipeline.support.errors import GdsweepError

EXPERIMENT: dict[str, Any] = {"nargs": "?", "metavar": "EXPERIMENT", "help": "default: the last one written"}
WHERE: dict[str, Any] = {"metavar": "FILTER", "help": 'only some runs, as in "optimizer = gd and lr < 0.1"'}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> Any:
        raise GdsweepError(f"{message}. See {self.prog} --help.")


class _Version(argparse.Action):
    def __call__(self, *arguments: Any) -> None:
        from importlib.metadata import version

        print(f"gdsweep {version('gdsweep')}")
        raise SystemExit


def parsers() -> tuple[Parser, dict[str, Parser]]:
    parser = Parser(
        prog="gdsweep",
        description="Runs gradient descent with many settings, judges and compares the runs, and keeps them in MLflow.",
        epilog="Start with: gdsweep run experiment=learning_rates",
    )
    parser.add_argument("--version", nargs=0, action=_Version, help="show the version")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    commands.add_parser("run", help="run one descent, or a sweep of many; takes KEY=VALUE settings")

    def command(name: str, purpose: str, plugins: bool = False) -> Parser:
        sub = commands.add_parser(name, help=purpose, description=purpose[0].upper() + purpose[1:] + ".")
        sub.set_defaults(module=name)
        sub.add_argument("--uri", help="the store; default: MLFLOW_TRACKING_URI, else runs/mlflow.db")
        if plugins:
            sub.add_argument(
                "--allow",
                action="append",
                default=[],
                metavar="MODULE",
                help="let this plug-in run: its module, file or digest",
            )
            sub.add_argument("--config-dir", metavar="DIR", help="your own folder of configs and plug-ins")
        return sub

    def comparison(name: str, purpose: str, draws: bool = False) -> Parser:
        sub = command(name, purpose)
        sub.add_argument("experiment", **EXPERIMENT)
        sub.add_argument("--where", **WHERE)
        sub.add_argument("--best-per", metavar="KEY", help="show each value of KEY at its best setting; none shows all")
        sub.add_argument("--by", metavar="METRIC", help="order the rows by this, such as steps, gap or test_r2")
        if draws:
            sub.add_argument(
                "--allow", action="append", default=[], metavar="MODULE", help="let this plug-in run, to draw paths"
            )
        return sub

    compare = comparison("compare", "rank an experiment's runs")
    compare.add_argument("--latex", metavar="FILE", help="write the table for a paper; - for standard output")
    compare.add_argument("--csv", metavar="FILE", help="write a row for every run; - for standard output")
    compare.add_argument("--top", type=int, default=20, metavar="N", help="rows to show (default 20)")

    show = command("show", "print one run's verdict and theta, and write its plots", plugins=True)
    show.add_argument("run_id", metavar="RUN_ID", help="the run's id, or its beginning")
    show.add_argument("--out", metavar="DIR", help="for the plots; default: runs/plots/RUN_ID")

    report = comparison("report", "write an experiment's report as one HTML page", draws=True)
    report.add_argument("--out", metavar="FILE", help="default: runs/reports/EXPERIMENT.html")

    plot = comparison("plot", "write one of the report's figures as PDF, SVG or PNG", draws=True)
    plot.add_argument(
        "--kind", default="curves", help="curves (default), rates, map, paths, profile, scores or held_out"
    )
    plot.add_argument("--out", metavar="FILE", help="default: runs/plots/EXPERIMENT-KIND.pdf")

    ui = command("ui", "open MLflow's UI on the comparison")
    ui.add_argument("experiment", **EXPERIMENT)
    ui.add_argument("--port", type=int, default=5000, metavar="N", help="where it listens (default 5000)")
    ui.add_argument("--no-browser", action="store_true", help="only print the links")

    rerun = command("rerun", "compute runs again and check them; with KEY=VALUE, store changed copies", plugins=True)
    rerun.add_argument("words", nargs="*", metavar="RUN_ID|KEY=VALUE", help="with overrides, new runs are stored")
    rerun.add_argument("--experiment", metavar="NAME", help="all the runs of this experiment, in place of ids")

    predict = command("predict", "apply a run's theta to new rows", plugins=True)
    predict.add_argument("run_id", metavar="RUN_ID", help="the run's id, or its beginning")
    predict.add_argument("file", metavar="FILE", help="the new rows")
    predict.add_argument(
        "--out", metavar="CSV", help="default: FILE's name with _predictions.csv; - for standard output"
    )
    predict.add_argument(
        "dialect", nargs="*", metavar="data.KEY=VALUE", help="how to read FILE, such as data.separator=tab"
    )

    export = command("export", "make a run an MLflow model, which loads and serves without gdsweep")
    export.add_argument("run_id", metavar="RUN_ID", help="the run's id, or its beginning")
    export.add_argument("--out", metavar="DIR", help="a new or empty folder, for a copy that needs no store")
    export.add_argument("--register", metavar="NAME", help="make it the latest version of NAME in the model registry")

    def some_runs(name: str, purpose: str) -> Parser:
        sub = command(name, purpose)
        sub.add_argument("experiment", metavar="EXPERIMENT", help="its name")
        sub.add_argument("--where", **WHERE)
        return sub

    command("list", "list the experiments, with their runs, winner and size").set_defaults(module="experiments")

    copy = some_runs("copy", "copy whole runs, with their data and plug-ins, into another store")
    copy.add_argument("--to", required=True, metavar="URI", help="a folder, FILE.db, a server or PostgreSQL")
    copy.add_argument("--artifacts", metavar="DIR", help="where a new experiment in PostgreSQL keeps its files")

    delete = some_runs("delete", "remove runs for good, and free their space")
    delete.add_argument("--unfinished", action="store_true", help="only the interrupted runs, with their checkpoints")
    delete.add_argument("--yes", action="store_true", help="do not ask")
    return parser, dict(commands.choices)
