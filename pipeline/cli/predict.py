"""gdsweep predict."""

from argparse import Namespace
from pathlib import Path

from pipeline.cli.terminal import save, say
from pipeline.data.library import Library
from pipeline.errors import GdsweepError
from pipeline.jobs.schema import checked
from pipeline.lookup import find_run
from pipeline.prediction import predictions
from pipeline.record.inputs import Inputs
from pipeline.record.reading import read_records
from pipeline.report.spreadsheet import csv_text
from pipeline.tracking.address import Address
from pipeline.words import counted

DIALECT_KEYS = ("data.separator", "data.decimal", "data.header", "data.encoding", "data.sheet")


def predict(options: Namespace) -> int:
    dialect = {}
    for key, _, value in (word.partition("=") for word in options.dialect):
        if key not in DIALECT_KEYS:
            raise GdsweepError(f"predict takes no key {key}; only {', '.join(DIALECT_KEYS)}.")
        dialect[key.removeprefix("data.")] = checked(key, {"true": True, "false": False}.get(value.lower(), value))
    source = Path(options.file).expanduser()
    out = options.out or f"{source.name.lstrip('.').partition('.')[0]}_predictions.csv"
    if Path(out).expanduser().resolve() == source.resolve():
        raise GdsweepError(f"--out would overwrite {options.file}. Choose another name.")
    address = Address.of(options.uri)
    with address.open() as store:
        (recorded,) = read_records(store, [find_run(store, address, options.run_id)])
        sheet = Library().sheet(options.file, dialect)
        predicted = predictions(recorded, Inputs(store, options.allow, options.config_dir), sheet, sheet.names)
    table = sheet.frame().join(predicted)
    if sheet.notes:
        say(f"Left out: {'; '.join(sheet.notes)}.", aside=True)
    save(csv_text(table), out)
    if recorded.run.status != "converged":
        say(f"This run's status is {recorded.run.status}: {recorded.result.reason}", "yellow", aside=True)
    empty = int(table.iloc[:, -1].isna().sum())
    lacking = f"; none for {counted(empty, 'row')} with a feature missing" * bool(empty)
    place = "standard output" if out == "-" else out
    say(f"Wrote {counted(len(table) - empty, 'prediction')} to {place}{lacking}", wrap=False, aside=out == "-")
    return 0
