"""A second table, read as test rows for the dataset of the first."""

import numpy as np

from pipeline.data.dataset import Dataset
from pipeline.data.table.recipe import encode, gaps, named_columns, numbers_in
from pipeline.data.table.selection import USED_BY_DEFAULT
from pipeline.data.table.sheet import Sheet
from pipeline.data.table.summaries import ask_about_totals, remarks_on_summaries
from pipeline.data.table.wording import find, folded, listed, naming, quotes_in
from pipeline.support.errors import GdsweepError
from pipeline.support.words import counted


def with_test_rows(dataset: Dataset, sheet: Sheet) -> Dataset:
    """Nothing is learnt from the sheet. As in prediction, a row with a gap or an unseen category is left out."""
    recipe = dataset.recipe
    assert recipe
    with naming(sheet.name):
        columns = named_columns(sheet, recipe)
        *features, target = (
            columns[name] for name in find([*recipe["columns"], dataset.target], [*columns], "testing")
        )
        known = set(map(folded, [*recipe["columns"], *recipe["left_out"], dataset.target]))
        others = [name for name, column in columns.items() if sheet.kinds[column.name] in USED_BY_DEFAULT]
        if others := [name for name in others if folded(name) not in known]:
            raise GdsweepError(f"it has other columns than the training file: {listed(others, 6)}.")
        y = target.codes(list(dataset.classes)) if dataset.classes else numbers_in(target, sheet, recipe)
        if len(unseen := np.flatnonzero(np.isnan(y) & ~target.missing)):
            raise GdsweepError(
                f"no training row has its class {listed(target.levels(unseen), 3)}, so no model can predict that. "
                f"The training file has {listed(dataset.classes, 10)}."
            )
        numeric = [
            one for name, one in zip(recipe["columns"], features, strict=True) if name not in recipe["categories"]
        ]
        numbers = [one.numbers() for one in numeric] + ([] if dataset.classes else [y])
        ask_about_totals(sheet, [] if sheet.grid.from_python else numbers)
    x, lost = encode(sheet, recipe), gaps(sheet, recipe)
    if unlabelled := int(np.isnan(y).sum()):
        lost.append(f"{counted(unlabelled, 'row')} without {dataset.target}")
    if not (rows := np.isfinite(y) & np.isfinite(x).all(axis=1)).any():
        raise GdsweepError(f"{sheet.name}: it has no row to test on: {'; '.join(lost) or 'it is empty'}.")
    skipped = [*lost, *sheet.grid.left_out]
    remarks = remarks_on_summaries(sheet)
    left_out = f" Left out: {'; '.join(skipped)}." if skipped else ""
    summary = "\n".join([f"{sheet.name}: {counted(rows.sum(), 'test row')}.{left_out}", *remarks])
    return dataset.tested_on(x[rows], y[rows], summary, quotes_in(skipped, remarks))
