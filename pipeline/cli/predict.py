"""gdsweep predict."""

from argparse import Namespace
from pathlib import Path

from pipeline.api.predicting import predict_rows
from pipeline.api.runs import open_run
from pipeline.cli.terminal import save, say
from pipeline.support.errors import GdsweepError
from pipeline.support.words import counted


def predict(options: Namespace) -> int:
    source = Path(options.file).expanduser()
    out = options.out or f"{source.name.lstrip('.').partition('.')[0]}_predictions.csv"
    if Path(out).expanduser().resolve() == source.resolve():
        raise GdsweepError(f"--out would overwrite {options.file}. Choose another name.")
    with open_run(options.run_id, options.uri, options.allow, options.config_dir) as run:
        predictions, result = predict_rows(run, options.file, options.dialect), run.record.result
    if predictions.left_out:
        say(f"Left out: {'; '.join(predictions.left_out)}.", aside=True)
    save(predictions.csv(), out)
    if result.status != "converged":
        say(f"This run's status is {result.status}: {result.reason}", "yellow", aside=True)
    empty = int(predictions.table.iloc[:, -1].isna().sum())
    lacking = f"; none for {counted(empty, 'row')} with a feature missing" if empty else ""
    written, place = counted(len(predictions.table) - empty, "prediction"), "standard output" if out == "-" else out
    say(f"Wrote {written} to {place}{lacking}", wrap=False, aside=out == "-")
    return 0
