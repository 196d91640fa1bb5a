"""gdsweep ui."""

import threading
import webbrowser
from argparse import Namespace

from pipeline.api.ui import Links, serve_ui
from pipeline.cli.terminal import say

_ADVICE = {
    "new": "Ctrl-C stops the server.",
    "running": "These are on the server that another gdsweep ui is running.",
    "team": 'Click "Override saved view" once, and your browser keeps the view on a reload and on Back. '
    'If a run opens in GenAI mode, click "Model training" once.',
}


def ui(options: Namespace) -> int:
    def show(links: Links) -> None:
        if links.running:
            say(f"Running:    {links.running}", wrap=False)
        say(f"Comparison: {links.comparison}", wrap=False)
        say(f"All runs:   {links.all_runs}", wrap=False)
        say(_ADVICE[links.server], "dim")
        if links.warning:
            say(links.warning, "yellow", aside=True)
        if not options.no_browser:
            # A browser in the terminal would wait for its page, which this process has yet to serve.
            first = links.running or links.comparison
            threading.Thread(target=webbrowser.open, args=[first], daemon=links.server == "new").start()

    serve_ui(options.experiment, options.uri, options.port, show)
    return 0
