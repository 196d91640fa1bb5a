"""gdsweep predict."""

from argparse import Namespace
from pathlib import Path

from pipeline.api.predicting import csv_text, predict_rows
from pipeline.api.runs import open_run
from pipeline.cli.terminal import save, say
from pipeline.support.errors import GdsweepError
from pipeline.support.progress import watching
from pipeline.support.words import counted


def predict(options: Namespace) -> int:
    source = Path(options.file).expanduser()
    out = options.out or f"{source.name.lstrip('.').partition('.')[0]}_predictions.csv"
    if Path(out).expanduser().resolve() == source.resolve():
        raise GdsweepError(f"--out would overwrite {options.file}. Choose another name.")
    with (
        open_run(options.run_id, options.uri, options.allow, options.config_dir, with_history=False) as run,
        watching(aside=True) as observer,
    ):
        table = predict_rows(run, options.file, observer, options.dialect)
    save(csv_text(table), out)
    written, place = counted(table.iloc[:, -1].count(), "prediction"), "standard output" if out == "-" else out
    say(f"Wrote {written} to {place}", wrap=False, aside=out == "-")
    return 0
