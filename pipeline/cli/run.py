"""gdsweep run: the Hydra app."""

import io
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from contextlib import redirect_stdout

from hydra._internal.utils import get_args_parser

from pipeline.cli import uris_in
from pipeline.errors import GdsweepError
from pipeline.jobs.app import hydra_app, launch
from pipeline.jobs.overrides import in_hydras_grammar
from pipeline.jobs.plan import Plan
from pipeline.redaction import redact


def run(arguments: Sequence[str]) -> int:
    parser = get_args_parser()
    parser.prog = "gdsweep run"
    options, unknown = parser.parse_known_intermixed_args(arguments)
    if unknown or options.experimental_rerun or options.shell_completion:
        flag = (unknown or ["this flag"])[0].partition("=")[0]
        raise GdsweepError(f"run does not take {flag}. Settings are written KEY=VALUE; see gdsweep run --help.")
    options.config_dir = options.config_dir or options.config_path
    if options.help or options.hydra_help or options.cfg or options.info:
        return _describe(options, parser)
    return launch(_sweep, options.overrides, options.config_dir, options.config_name)


def _sweep(plan: Plan) -> int:
    rounds = plan.rounds()  # a mistyped key is refused before the heavy imports
    from pipeline.cli.outcome import print_outcome
    from pipeline.cli.terminal import watching
    from pipeline.sweep import sweep

    with watching() as observer:
        outcome = sweep(plan, observer, rounds=rounds)
    return print_outcome(outcome)


def _describe(options: Namespace, parser: ArgumentParser) -> int:
    name = options.config_name or "config"
    if options.cfg:
        launch(Plan.rounds, options.overrides, options.config_dir, name)
    options.overrides = [in_hydras_grammar(override) for override in options.overrides]
    with hydra_app(options.config_dir) as hydra, redirect_stdout(io.StringIO()) as printed:
        if options.help:
            hydra.app_help(name, parser, options)
        elif options.hydra_help:
            hydra.hydra_help(name, parser, options)
        elif options.cfg:
            hydra.show_cfg(name, options.overrides, options.cfg, options.package, options.resolve)
        else:
            hydra.show_info(options.info, name, options.overrides)
    print(redact(printed.getvalue(), *uris_in(options.overrides)), end="")
    return 0
