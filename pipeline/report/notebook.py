"""A ranking as a piece of HTML for a notebook's cell."""

from collections.abc import Sequence
from html import escape

from pipeline.report.palette import STATUS_COLOURS
from pipeline.report.sheets import ReportSheet, SheetColumn, SheetRow
from pipeline.report.wording import Trouble
from pipeline.support.words import printable

MAX_ROWS, MAX_TROUBLES = 20, 4
_NO_MATH = "tex2jax_ignore mathjax_ignore"  # or the notebook would typeset what stands between two dollar signs


def cell(title: str, findings: Sequence[str], sheets: Sequence[ReportSheet], troubles: Sequence[Trouble]) -> str:
    """It has no style sheet or script, so the notebook's theme holds and its sanitizer leaves it whole."""
    parts = [f"<p><b>{_text(title)}</b></p>", *(f"<p>{_text(finding)}</p>" for finding in findings if finding)]
    parts += [_table(sheet) for sheet in sheets]
    parts += [f"<p>{_status(one.status, one.status)} {_text(one.label)}: {_text(one.reason)}</p>" for one in troubles]
    return "\n".join([f'<div class="{_NO_MATH}">', *parts, "</div>"])


def _table(sheet: ReportSheet) -> str:
    head = "".join(f"<th{_aligned(column)}>{_text(column.header)}</th>" for column in sheet.columns)
    body = "\n".join(_row(row, sheet.columns) for row in sheet.rows)
    omitted = f" Not listed: {sheet.omitted} See ranking()." if sheet.omitted else ""
    return (
        f"<p><b>{_text(sheet.title)}</b></p>\n<table><thead><tr>{head}</tr></thead><tbody>\n{body}\n</tbody></table>\n"
        f"<p><small>{_text(sheet.legend + omitted)}</small></p>"
    )


def _row(row: SheetRow, columns: Sequence[SheetColumn]) -> str:
    cells = (
        f"<td{_aligned(column)}>{_status(row.status, text) if column.kind == 'status' else _text(text)}</td>"
        for column, text in zip(columns, row.cells, strict=True)
    )
    rule = ' style="border-top: 2px solid gray"' if row.opens_group else ""
    return f"<tr{rule}>{''.join(cells)}</tr>"


def _aligned(column: SheetColumn) -> str:
    return f' style="text-align: {"right" if column.aligns_right else "left"}"'


def _status(status: str, text: str) -> str:
    return f'<span style="color: {STATUS_COLOURS[status]}">&#9679;</span>&nbsp;{_text(text)}'


def _text(text: str) -> str:
    return escape(printable(text))
