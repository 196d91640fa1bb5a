"""gdsweep ui."""

import webbrowser
from argparse import Namespace

from pipeline.api.ui import serve_ui
from pipeline.cli.terminal import say


def ui(options: Namespace) -> int:
    def show(comparison: str, all_runs: str, ours: bool) -> None:
        say(f"Comparison: {comparison}", wrap=False)
        say(f"All runs:   {all_runs}", wrap=False)
        if not options.no_browser:
            webbrowser.open(comparison)
        if ours:
            say("Ctrl-C stops the server.", "dim")

    serve_ui(options.experiment, options.uri, options.port, show)
    return 0
