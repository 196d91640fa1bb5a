"""Tables for a paper. They need LaTeX's booktabs package, and users' text stays text in them."""

import re
from collections.abc import Sequence

from pipeline.report.sheets import ReportSheet, SheetColumn
from pipeline.support.words import on_one_line

_SPECIAL = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
}
_NUMBER = re.compile(r"(-?\d+(?:\.\d+)?)(?:e([+-]?\d+))?")


def latex(sheets: Sequence[ReportSheet], notes: Sequence[str]) -> str:
    """A tabular for each sheet. What belongs in a caption stands in comments."""
    comments = [_comment(note) for note in [r"Needs \usepackage{booktabs}.", *notes]]
    return "\n\n".join(["\n".join(comments), *map(_tabular, sheets)]) + "\n"


def _tabular(sheet: ReportSheet) -> str:
    # A run's id is of no use to a reader, so it follows its row as a comment.
    columns = {place: column for place, column in enumerate(sheet.columns) if column.kind != "run"}
    alignment = "".join("r" if column.aligns_right else "l" for column in columns.values())
    lines = [_comment(f"{sheet.title}. {sheet.legend}"), rf"\begin{{tabular}}{{{alignment}}}", r"\toprule"]
    lines += [" & ".join(_escaped(column.header) for column in columns.values()) + r" \\", r"\midrule"]
    for row in sheet.rows:
        if row.opens_group:
            lines.append(r"\midrule")
        cells = [_cell(row.cells[place], column, row.cells[0] == "1") for place, column in columns.items()]
        lines.append(" & ".join(cells) + r" \\" + (f" % run {row.run_id}" if row.run_id else ""))
    if sheet.omitted:
        lines.append(rf"\multicolumn{{{len(columns)}}}{{l}}{{and {_escaped(sheet.omitted)}}} \\")
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}"])


def _cell(text: str, column: SheetColumn, best: bool) -> str:
    if text == "-":
        return "--"
    if not column.is_text and (number := _NUMBER.fullmatch(text)):
        mantissa, exponent = number.groups()
        text = rf"${mantissa} \times 10^{{{int(exponent)}}}$" if exponent else f"${mantissa}$"
    else:
        text = _escaped(text.replace("-", "--") if column.kind == "number" else text)
    return rf"{{\bfseries\boldmath {text}}}" if best and column.deciding else text


def _escaped(text: str) -> str:
    return "".join(_SPECIAL.get(character, character) for character in on_one_line(text))


def _comment(text: str) -> str:
    return f"% {on_one_line(text)}".replace("^^", "^ ^")  # TeX reads ^^M as the end of the line
