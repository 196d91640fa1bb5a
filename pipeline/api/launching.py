"""Launching a sweep, and asking Hydra about its config."""

import io
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.jobs.app import hydra_app, launch
from pipeline.jobs.folder import KEY_LIST
from pipeline.jobs.overrides import in_hydras_grammar
from pipeline.support.observer import Observer

if TYPE_CHECKING:
    from pipeline.engine.outcome import Outcome
    from pipeline.jobs.plan import Plan


def launch_sweep(
    overrides: Sequence[str],
    observer: Observer,
    config_dir: str | Path | None = None,
    config_name: str | None = None,
    stand_ins: Mapping[str, Path] | None = None,
) -> "Outcome":
    def task(plan: "Plan") -> "Outcome":
        if stand_ins:
            plan.unnamed = ("data", "data.path", "data.test_path")
        rounds = plan.rounds()  # a mistyped key is refused before the heavy imports
        from pipeline.data.library import DataLibrary
        from pipeline.engine.sweep import sweep

        return sweep(plan, rounds, observer, DataLibrary(stand_ins))

    return launch(task, overrides, config_dir, config_name)


def hydras_answer(options: Namespace, parser: ArgumentParser) -> str:
    """What Hydra prints for --help, --hydra-help, --cfg or --info."""
    name = options.config_name or "config"
    if options.cfg:
        launch(lambda plan: plan.rounds(), options.overrides, options.config_dir, name)
    options.overrides = [in_hydras_grammar(override) for override in options.overrides]
    with hydra_app(options.config_dir) as hydra, redirect_stdout(io.StringIO()) as printed:
        if options.help:
            hydra.app_help(name, parser, options)
            print(KEY_LIST.read_text(encoding="utf-8"), end="")
        elif options.hydra_help:
            hydra.hydra_help(name, parser, options)
        elif options.cfg:
            hydra.show_cfg(name, options.overrides, options.cfg, options.package, options.resolve)
        else:
            hydra.show_info(options.info, name, options.overrides)
    return printed.getvalue()
