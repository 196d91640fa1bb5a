"""gdsweep run: the Hydra app."""

from collections.abc import Sequence

from hydra._internal.utils import get_args_parser

from pipeline.api.launching import hydras_answer, launch_sweep
from pipeline.support.errors import GdsweepError
from pipeline.support.progress import watching
from pipeline.support.redaction import redact, uris_in


def run(arguments: Sequence[str]) -> int:
    parser = get_args_parser()
    parser.prog = "gdsweep run"
    options, unknown = parser.parse_known_intermixed_args(arguments)
    if unknown or options.experimental_rerun or options.shell_completion:
        flag = (unknown or ["this flag"])[0].partition("=")[0]
        raise GdsweepError(f"run does not take {flag}. Settings are written KEY=VALUE; see gdsweep run --help.")
    options.config_dir = options.config_dir or options.config_path
    if options.help or options.hydra_help or options.cfg or options.info:
        print(redact(hydras_answer(options, parser), *uris_in(options.overrides)), end="")
        return 0
    with watching() as observer:
        outcome = launch_sweep(options.overrides, observer, options.config_dir, options.config_name)
    from pipeline.cli.outcome import print_outcome

    return print_outcome(outcome)
