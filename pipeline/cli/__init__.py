"""The gdsweep command. Each subcommand's module is imported only when it is used."""

import gc
import importlib
import io
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

from pipeline.cli.parsing import parsers
from pipeline.support.errors import GdsweepError
from pipeline.support.redaction import redact, uris_in
from pipeline.support.words import printable

OBJECTS_BETWEEN_COLLECTIONS = 20_000


def program() -> int:
    """`main`, in a process of its own. Looking for garbage among the imports would take a fifth of a short command."""
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    code = main()
    gc.freeze()
    return code


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    sys.stdout, sys.stderr = sys.stdout or _nowhere(), sys.stderr or _nowhere()  # None under >&-
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for names that the terminal's encoding lacks
    ending = [signal.SIGINT]

    def stop(number: int, frame: Any) -> None:
        ending[0] = signal.Signals(number)
        raise KeyboardInterrupt

    handlers = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        with _delivered(sys.stdout):
            return _dispatch(arguments)
    except GdsweepError as error:
        _complain(redact(str(error), *uris_in(arguments)))
        return 2
    except MemoryError:
        _complain("out of memory. Finished runs are stored; use less data or fewer features.")
        return 2
    except KeyboardInterrupt as interruption:
        _complain(str(interruption) or "Stopped. Run the same command to go on.")
        return 128 + ending[0]
    except BrokenPipeError:  # as under | head
        return 141
    except OSError as error:  # as on a full disk or pipe
        _complain(printable(f"Cannot use {error.filename or 'the output'}: {error.strerror or error}."))
        return 2
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


@contextmanager
def _delivered(stream: TextIO) -> Iterator[None]:
    """Raises here if the stream takes no more, and not as Python ends, where that would print a traceback."""
    try:
        yield
    finally:
        try:
            stream.flush()
        except OSError:
            with _nowhere() as nowhere:  # for what is left in its buffer
                os.dup2(nowhere.fileno(), stream.fileno())
            raise


def _nowhere() -> TextIO:
    return Path(os.devnull).open("w")


def _complain(message: str) -> None:
    with suppress(OSError), _delivered(sys.stderr):
        print(f"gdsweep: {message}", file=sys.stderr)


def _dispatch(arguments: list[str]) -> int:
    if arguments[:1] == ["run"]:  # its arguments are Hydra's
        from pipeline.cli.run import run

        return run(arguments[1:])
    parser, commands = parsers()
    if not arguments or arguments[0] not in commands:
        parser.parse_args(arguments or ["--help"])
    options = commands[arguments[0]].parse_intermixed_args(arguments[1:])
    return getattr(importlib.import_module(f"pipeline.cli.{options.module}"), options.module)(options)
