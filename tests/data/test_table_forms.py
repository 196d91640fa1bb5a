"""One clean table, saved in every way, gives the same numbers."""

import bz2
import csv
import gzip
import io
import lzma
import zipfile
from decimal import Decimal
from itertools import zip_longest

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.data.table import delimited
from pipeline.data.table.formats import read_sheet
from pipeline.data.table.grid import Dialect
from pipeline.data.table.selection import select

NAMES = ["größe", "durée", "price"]
RANDOM = np.random.default_rng(0)
TABLE = np.round(RANDOM.normal([0, 50, 9000], [3, 20, 4000], (150, 3)), 2)


def text(separator=",", cell=repr, names=NAMES, table=TABLE, before="", after=""):
    lines = [names] * bool(names) + [map(cell, row) for row in table.tolist()]
    return "".join(before + separator.join(line) + after + "\n" for line in lines)


def comma(number):
    return repr(number).replace(".", ",")


def grouped(group, mark):
    return lambda number: f"{number:,}".translate(str.maketrans(",.", group + mark))


def zipped(content):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("__MACOSX/._table.csv", b"\0\5")
        archive.writestr("table.csv", content)
    return buffer.getvalue()


def numbered(separator, heading):
    header, *lines = text(separator).splitlines()
    return "\n".join([heading + header, *(f'"{n}"{separator}{line}' for n, line in enumerate(lines, 1))])


CLEAN = text()
FORMS = {
    "clean": CLEAN,
    "semicolons": text(";"),
    "tabs": text("\t"),
    "bars": text("|"),
    "spaces": text(" "),
    "aligned": text(" ", "{:>12}".format, before="  "),
    "tabs and spaces": "".join(
        line.replace(" ", "\t" * (1 + n % 2), 1) for n, line in enumerate(text(" ").splitlines(True))
    ),
    "rule under the header": text(" ").replace("\n", "\n----- ----- -----\n", 1),
    "numpy": "# " + text(" ", "{:.18e}".format),
    "numpy with commas": "# " + CLEAN,
    "decimal commas": text(";", comma),
    "decimal commas, tabs": text("\t", comma),
    "decimal commas, spaces": text(" ", comma),
    "decimal commas, quoted": text(",", lambda number: f'"{comma(number)}"'),
    "thousands commas": text(",", '"{:,}"'.format),
    "thousands points": text(";", grouped(".", ",")),
    "thousands spaces": text(";", grouped("\u202f", ",")),
    "thousands apostrophes": text(";", grouped("'", ".")),
    "currency": text("\t", "${:,}".format),
    "minus sign": CLEAN.replace("-", "\u2212"),
    "windows lines": CLEAN.replace("\n", "\r\n"),
    "mac lines": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "quoted": text(",", '"{}"'.format, [f'"{name}"' for name in NAMES]),
    "padded": text(" , ", before=" ", after=" "),
    "padded and quoted": text(", ", '" {} "'.format, [f'" {name}"' for name in NAMES]),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n"),
    "rows of separators": CLEAN.replace("\n", "\n,,\n  \n", 3) + ",,\n,,\n",
    "title": "Prices by size\n" + CLEAN,
    "title with commas": "Prices, sizes, and times\nExported,2024-01-31\n\n" + CLEAN,
    "padded title": "Prices;;\n;;\n" + text(";"),
    "title as wide as the table": "Prices of flats\n" + text(" "),
    "settings": "Instrument,Keithley,2400\nOperator,lab,north\n" + CLEAN,
    "side calculations": "".join(
        f"{line},,{side}\n"
        for line, side in zip_longest(CLEAN.splitlines(), [",", "slope,2", "intercept,1.1"], fillvalue=",")
    ),
    "group names": "inputs,,output\n" + CLEAN,
    "comments": "# made by a script, version 2\n# units: m, s, EUR\n" + CLEAN,
    "separator line": "sep=;\n" + text(";"),
    "footer": CLEAN + "\nSource: a survey, April, 2016\nAll rights reserved\n",
    "padded footer": CLEAN + "Source: a survey,,\n",
    "total": CLEAN + "Total,{:.2f},{:.2f}\n".format(*TABLE.sum(axis=0)[1:]),
    "one remark for all": "".join(f"{line},{'ok' if n else 'remark'}\n" for n, line in enumerate(CLEAN.splitlines())),
    "units": CLEAN.replace("\n", "\nm2,-,EUR\n", 1),
    "units of money": CLEAN.replace("\n", "\n-,-,$\n", 1),
    "t.arff": "% flats\n@relation flats\n"
    + "".join(f"@attribute {n} real\n" for n in NAMES)
    + "@data\n"
    + text(names=[]),
    "report": "Rig report\n\nSpread 0.25\nFit 0.99\n\nData: " + text(" "),
    "trailing columns": text(after=",,"),
    "leading column": text(before=","),
    "row numbers": numbered(",", '"",'),
    "row numbers without a heading": numbered(" ", ""),
    "filtered row numbers": pd.DataFrame(TABLE, range(1, 300, 2), NAMES).to_csv(sep=" ", index_label=False),
    "printed frame": pd.DataFrame(TABLE, columns=NAMES).to_string(),
    "row numbers last": "".join(f"{line},{n or ''}\n" for n, line in enumerate(CLEAN.splitlines())),
    "pandas index twice saved": numbered(",", "Unnamed: 0,"),
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "cp1252", "utf-16", "utf-16-le", "utf-16-be")},
    "t.csv.gz": gzip.compress(CLEAN.encode()),
    "t.csv.bz2": bz2.compress(CLEAN.encode()),
    "t.CSV.XZ": lzma.compress(CLEAN.encode()),
    "t.zip": zipped(CLEAN),
}


@pytest.fixture(params=["as text", "in bulk"])
def either_way(request, monkeypatch):
    if request.param == "in bulk":
        monkeypatch.setattr(delimited, "CELLS_AT_ONCE", 100)
        monkeypatch.setattr(delimited, "LARGE_BYTES", 0)


def load(path, content=None, **keys):
    if content is not None:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return select(read_sheet(path, Dialect(**keys), path.name), None, None)


def theta(x, y):
    return np.linalg.lstsq(np.c_[np.ones(len(y)), x], y)[0].tolist()


def assert_clean(data, names=NAMES):
    assert [*data.features, data.target] == names
    assert np.c_[data.x, data.y].tobytes() == TABLE.tobytes()
    assert data.x.flags.c_contiguous
    assert theta(data.x, data.y) == theta(TABLE[:, :2], TABLE[:, 2])


@pytest.mark.parametrize("form", FORMS)
def test_text_forms(form, tmp_path, either_way):
    assert_clean(load(tmp_path / (form if form.startswith("t.") else "my données [1].csv"), FORMS[form]))


@pytest.mark.parametrize("title", ["", "Prices of flats by size\n\n"])
@pytest.mark.parametrize(
    "separator, cell, after",
    [(",", repr, ""), (",", repr, ","), (" ", repr, ""), (";", comma, ""), (" ", comma, ""), ("\t", comma, "")],
)
def test_no_header(separator, cell, after, title, tmp_path, either_way):
    data = load(tmp_path / "t.txt", title + text(separator, cell, [], after=after))
    assert_clean(data, ["x1", "x2", "x3"])
    assert "no header" in data.summary


@pytest.mark.parametrize(
    "names", [["2014", "2015", "2016"], ["0", "1", "2"], ["size", "2015", "2020"], ["a", "7.5", "b"]]
)
def test_numbers_as_names(names, tmp_path):
    assert_clean(load(tmp_path / "t.csv", "Prices, by year\n\n" + text(names=names)), names)


@pytest.mark.parametrize(
    "encoding, names",
    [
        ("cp1251", ["площадь", "комнаты", "цена"]),
        ("cp932", ["面積", "部屋の数", "価格"]),
        ("cp1252", ["año", "tamaño", "y"]),
        ("cp1252", ["temp °C", "b", "price €"]),
    ],
)
def test_legacy_encodings(encoding, names, tmp_path):
    assert_clean(load(tmp_path / "t.csv", text(names=names).encode(encoding)), names)


def test_keys_override_the_guesses(tmp_path):
    content = text(":", comma, ["1", "µ", "3"]).encode("cp850")
    data = load(tmp_path / "t.csv", content, separator=":", decimal=",", header=True, encoding="cp850")
    assert_clean(data, ["1", "µ", "3"])


def test_arff_declares_its_categories(tmp_path):
    attributes = "@attribute 'soil type' { 1 , 2 }\n@attribute water numeric\n@attribute grew {no,yes}\n"
    data = load(tmp_path / "t.arff", f"@relation r\n{attributes}@data\n1,2.5,no\n2,1,yes\n1,?,no\n2,3,?\n?,4,no\n")
    assert (data.features, data.classes) == (("soil type=2", "soil type=(missing)", "water"), ("no", "yes"))
    assert np.c_[data.x, data.y].tolist() == [[0, 0, 2.5, 0], [1, 0, 1, 1], [0, 1, 4, 0]]


def test_parquet(tmp_path):
    frame = pd.DataFrame(TABLE, columns=NAMES, index=pd.Index(RANDOM.permutation(150) / 2, name="key"))
    frame["durée"] = [Decimal(repr(number)) for number in TABLE[:, 1].tolist()]
    frame.to_parquet(tmp_path / "t.parquet")
    assert_clean(data := load(tmp_path / "t.parquet"))
    assert data.digest == load(tmp_path / "t.csv", CLEAN).digest


@pytest.mark.parametrize("sheet", [None, "2", " prices"])
@pytest.mark.parametrize("cell", [float, repr, comma])
def test_workbook(sheet, cell, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    page = book.create_sheet("Prices")
    for row in [[], ["Prices"], [], NAMES, *(map(cell, row) for row in TABLE.tolist()), [], ["A footer"]]:
        page.append([None, *row])
    book.save(tmp_path / "t.xlsx")
    assert_clean(data := load(tmp_path / "t.xlsx", sheet=sheet))
    assert "'Prices'" in data.summary


@pytest.mark.parametrize("form", ["clean", "decimal commas", "aligned", "blank rows", "footer", "total", "quoted"])
def test_large_files_are_read_in_bulk(form, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "LARGE_BYTES", 0)
    assert_clean(load(tmp_path / "t.csv", FORMS[form]))
    assert read_sheet(tmp_path / "t.csv", Dialect(), "t.csv").columns["price"].cells.dtype == float


def test_many_blocks(tmp_path, either_way):
    table = RANDOM.normal(size=(2000, 3))
    data = load(tmp_path / "t.csv", text(table=table).replace("7\n", "7\n\n") + "\nThe end\n")
    assert np.array_equal(np.c_[data.x, data.y], table)


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(
    table=st.lists(st.tuples(*[st.floats(allow_nan=False, allow_infinity=False)] * 3), min_size=2, max_size=8),
    separator=st.sampled_from(",;\t| "),
    cell=st.sampled_from([repr, "{:.17e}".format, "{:.30f}".format]),
    names=st.sampled_from([NAMES, []]),
    threshold=st.sampled_from([0, 10**9]),
)
def test_numbers_keep_their_bits(table, separator, cell, names, threshold, tmp_path_factory):
    table = np.array([*table, (0.5, 0.25, 0.75)])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "LARGE_BYTES", threshold)
        data = load(tmp_path_factory.mktemp("bits") / "t.csv", text(separator, cell, names, table))
    expected = np.array([[float(cell(number)) for number in row] for row in table.tolist()])
    assert np.c_[data.x, data.y].tobytes() == expected.tobytes()


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(
    notes=st.lists(st.text('ab ,;"\n', max_size=8).map("({})".format), min_size=3, max_size=6),
    separator=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_any_quoted_text_comes_back(notes, separator, quoting, tmp_path_factory):
    writer = csv.writer(content := io.StringIO(), delimiter=separator, quoting=quoting)
    writer.writerows([["a", "note", "y"], *([i, note, 0.5] for i, note in enumerate(notes))])
    (path := tmp_path_factory.getbasetemp() / "quoted.csv").write_bytes(content.getvalue().encode())
    assert read_sheet(path, Dialect(), "t").frame()["note"].tolist() == notes
