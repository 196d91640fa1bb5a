"""Bad input gets a message that names the cause."""

import gzip
import re

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.data import dataset
from pipeline.data.table import delimited, grid
from pipeline.data.table.formats import read_sheet
from pipeline.data.table.grid import Dialect
from pipeline.data.table.selection import select
from pipeline.support.errors import GdsweepError

GOOD = "a,b,y\n" + "1.5,2,3\n2.5,4,7\n" * 75
CASES = [
    ("", "empty"),
    (" \n,,\n", "empty"),
    ("a,b,y\n", "header but no rows"),
    ("y\n1\n2\n", "no usable feature"),
    ("a,y\n,1\n,2\n", r"Left out: a \(empty\)\.$"),
    ("a,y,day\n1,2,2024-01-01\n3,5,2024-01-02\n", r"data.target to one of: a, y\.$"),
    ("name,y\nAnn,1\nBo,2\nCy,3\n", r"no usable feature.*name \(free text\)"),
    ("a,b,y\n1,,3\n2,,4\n3,1,5\n,2,6\n", r"1 row with all the used cells.*in b \(2\)"),
    ("a,name\n1,Ann\n2,Bo\n3,Cy\n", "last column, 'name'.*data.target"),
    (GOOD + "1,inf,3\n", "'inf' in row 152, column 'b', is infinite"),
    (GOOD + "\n1,1e999,3\n", "row 153, column 'b', is infinite"),
    (GOOD + "1,2O,3\n", "'2O' in row 152, column 'b', is not a number"),
    (GOOD + "l.5,2,3\n", "'l.5' in row 152"),
    (GOOD + "\nl.5,2,3\n", "'l.5' in row 153"),
    (GOOD + "1,1_0,3\n", "'1_0' in row 152"),
    (GOOD + '"1,5",2,3\n', "'1,5' in row 152.*decimal mark"),
    *(("a,y\n" + "1,2\n2,3\n" * 5 + f"{slip},4\n1,5\n", f"'{slip}' in row 12") for slip in ("three", "unknown", "x")),
    ("a,y\n" + "10,2\n20,3\n2O,4\n" * 2, "'2O' in row 4"),
    ("a,y\n" + "1.5,2\n2.5,3\n" * 5 + "broken,4\n1.5,5\n", "'broken' in row 12"),
    ("k,a,y\nu,-,-\n" + "u,1.5,2\nv,2.5,3\n" * 3, "'-' in row 2"),
    ("k,y\n" + "u,1\nv,2\nw,4\n,7\n" * 2 + "Grand total,14\n", "row 10 is a total of subtotals"),
    ("k,y\n" + "u,1\nv,2\nw,4\n" * 3 + "Total,90\n", "row 11 has the label and the size of a total.*skip_footer=1"),
    ("a,y\noops,1\n2,2\n3,4\n", "'oops' in row 2"),
    ("a,y\n1.5 kg,1\n2.5 kg,2\n3.5 kg,4\n", "'1.5 kg' in row 2"),
    ("a,y\n5%,1\n7,2\n5%,4\n", "'7' in row 3.*not in %"),
    ("+1 1:0.5 2:1\n-1 1:0.5 3:-1\n+1 2:1 3:1\n", "LIBSVM.*data=libsvm"),
    ("@relation r\n@attribute a string\n@data\nx\n", "ARFF.*CSV"),
    ("a,y\n-,1\n-,2\n4,4\n-,3\n", "'-' in row 2"),
    ('{"a":1,"y":2}\n{"a":2,"y":3}\n', "JSON"),
    ("a,y\n$1,1\n£2,2\n", "'£2' in row 3"),
    ("a\ty\n987\t1\n1,234\t2\n", "'1,234' in row 3, column 'a'.*data.decimal"),
    ("a;y\n1.234;1\n2.345;2\n", "'1.234' in row 2.*data.decimal"),
    ("a,y\n987,1\n12.500,2\n", "'12.500' in row 3.*data.decimal"),
    ("a\ty\n60\t354.000 €\n70\t412.000 €\n", "'354.000 €' in row 2.*data.decimal"),
    ("a,y\n60,354.000 €\n70,980 €\n", "'354.000 €' in row 2, column 'y'.*data.decimal"),
    ("177 354,500.50\n145 290,300.50\n126 252,100.50\n", "split at ',' or at ' '.*data.separator"),
    ("0,1\n177,5\n145,3\n126,4\n", r"row 1 \(0, 1\).*data.header"),
    ('item,a,y\nnut,1,2\n",3,4\n",5,7\nbolt,6,9\n', "row 3.*ditto"),
    ("x,y\n10,2,5\n20,3,5\n30,6,5\n", "row 2.*3 cells"),
    ("name,y\nAnn,absent\nBo,2\nCy,3\nDi,5\n", "'absent' in row 2"),
    ("1.5,2x,3\n2.5,4,7\n3.5,5,8\n", "row 1.*data.header"),
    ("400,410,420\n0.1,0.2,0.3\n0.4,0.5,0.7\n", "row 1.*data.header"),
    (GOOD + "1,2,3,4\n", "row 152.*4 cells"),
    (GOOD + "1,2\n", "row 152.*2 cells"),
    ("x,y\n1,5,2,5\n2,5,3,5\n4,5,6,5\n", "row 2.*4 cells"),
    ("y,a,t\n" + "1,2,u\n" * 120 + '1,2,"v\n' + "1,2,u\n" * 120, "row 122.*quote"),
    (b"\x89PNG\r\n\x1a\n" + np.random.default_rng(0).bytes(5000), "binary"),
    (bytes(5000), "binary"),
    (gzip.compress(GOOD.encode())[:-20], "cannot be read"),
]


def load(path, target=None, features=None, **keys):
    return select(read_sheet(path, Dialect(**keys), "mine"), target, features)


@pytest.fixture
def path(tmp_path):
    (tmp_path / "t.csv").write_text(GOOD)
    return tmp_path / "t.csv"


@pytest.mark.parametrize("threshold", [0, 10**9])
@pytest.mark.parametrize("content, message", CASES, ids=[message for _, message in CASES])
def test_bad_content(content, message, threshold, path, monkeypatch):
    monkeypatch.setattr(delimited, "LARGE_BYTES", threshold)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    with pytest.raises(GdsweepError, match=f"^mine: .*({message})"):
        load(path)


@pytest.mark.parametrize(
    "keys, message",
    [
        ({"target": "z"}, "no column 'z' for data.target.*a, b, y"),
        ({"features": ["a", "c"]}, "no column 'c' for data.features"),
        ({"features": ["a", "y"]}, "'y' is the target"),
        ({"features": []}, "no usable feature"),
        ({"separator": "commas"}, "data.separator"),
        ({"decimal": ";"}, "data.decimal"),
        ({"encoding": "runic"}, "data.encoding"),
        ({"encoding": "utf-32"}, "data.encoding"),
        ({"sheet": "1"}, "data.sheet"),
        ({"skip_rows": 100, "skip_footer": 51}, "151 lines"),
    ],
)
def test_bad_keys(keys, message, path):
    with pytest.raises(GdsweepError, match=message):
        load(path, **keys)


ROWS = [[1, 3], [2, 5], [3, 8], [4, 9], [5, 12], [6, 13]]
BODY = "".join(f"{x},{y}\n" for x, y in ROWS)


@pytest.mark.parametrize(
    "content, condition, rows",
    [
        (f"x,y\n{BODY}21,50\n", "ends above it", ROWS),
        (f"x,y\n{BODY}\n21,50\n\nSource: a survey\n\n", "ends above it", ROWS),
        (f"x,y\n{BODY}21,50\n\nSource: a survey\n", "If it is data", [*ROWS, [21, 50]]),
        (f"Title\n\nx,y\n21,50\n{BODY}", "If it is data", [[21, 50], *ROWS]),
        (f"x,y\n{BODY}Total,50\nShare,1\n", "ends above it", ROWS),
        (f"x,y\n{BODY}Total,70\n", "ends above it", ROWS),
        (f"x,y\n{BODY}7,8,9\n1\n", "ends above it", ROWS),
        (f"2024,5\n17,3\n\nx,y\n{BODY}", "starts with it", ROWS),
        (f'"A title\nx,y\n{BODY}', "above the table", ROWS),
    ],
)
def test_following_the_advice(content, condition, rows, path):
    path.write_text(content)
    keys = {}
    with pytest.raises(GdsweepError):
        load(path)
    for _ in range(3):
        try:
            data = load(path, **keys)
        except GdsweepError as error:
            key, lines = re.search(rf"(?:{condition})[^=]*data\.(skip_\w+)=(\d+)", str(error)).groups()
            keys[key] = int(lines)
    assert np.c_[data.x, data.y].tolist() == rows


def test_skipping_settles_the_layout(path):
    path.write_text(f"9,9\n8,8\n{BODY}Total,50\n7,7\n\n")
    data = load(path, skip_rows=2, skip_footer=2)
    assert np.c_[data.x, data.y].tolist() == ROWS
    assert "2 lines below the table" in data.summary
    pd.DataFrame([*ROWS, [21, 50]], columns=["x", "y"]).to_parquet(path := path.with_suffix(".parquet"))
    with pytest.raises(GdsweepError, match=r"data\.skip_footer=1"):
        load(path)
    assert load(path, skip_footer=1).y.tolist() == data.y.tolist()


def test_a_name_that_fits_two_columns(path):
    path.write_text("Size,SIZE,y\n1,2,3\n4,5,7\n")
    with pytest.raises(GdsweepError, match="'Size' or 'SIZE'"):
        load(path, "size")


def test_a_fault_in_an_unused_column_is_none(path):
    path.write_text(GOOD + "1,2O,3\n")
    assert len(load(path, features=["a"]).y) == 151


@pytest.mark.parametrize(
    "name, message",
    [("", "folder"), ("gone.csv", "no such file"), ("t.xlsx", "cannot be read"), ("t.pq", "cannot be read")],
)
def test_bad_paths(name, message, tmp_path):
    if name.startswith("t."):
        (tmp_path / name).write_text(GOOD)
    with pytest.raises(GdsweepError, match=message):
        load(tmp_path / name)


def test_workbook_faults(tmp_path):
    book = openpyxl.Workbook()
    for row in [[], ["a", "y"], [1, 2], ["#DIV/0!", 3], [4, 5]]:
        book.active.append(row)
    book.save(path := tmp_path / "t.xlsx")
    with pytest.raises(GdsweepError, match="'#DIV/0!' in row 4"):
        load(path)
    with pytest.raises(GdsweepError, match=r"no sheet '2'.*are: Sheet"):
        load(path, sheet="2")
    book.active["XFD1048576"] = 1
    book.save(path)
    with pytest.raises(GdsweepError, match="limit"):
        load(path)


@pytest.mark.parametrize("unit", ["bytes", "bytes in one line", "rows", "cells of text", "characters of text"])
def test_limits_apply_to_the_unpacked_file(unit, path, monkeypatch):
    monkeypatch.setitem(grid.LIMITS, unit, 1000)
    path.write_bytes(gzip.compress(b"1" * 5000 if "line" in unit else GOOD.encode() * 10))
    with pytest.raises(GdsweepError, match=f"more than 1,000 {unit},"):
        load(path)


def test_limits_on_numbers(tmp_path, monkeypatch):
    pd.DataFrame({"k": [f"k{i}" for i in range(50)], "y": 1.0}).to_parquet(path := tmp_path / "t.parquet")
    monkeypatch.setattr(dataset, "MAX_CELLS", 1000)
    with pytest.raises(GdsweepError, match="50 x 49 numbers"):
        load(path, features=["k"])
    monkeypatch.setattr(dataset, "MAX_CELLS", 10)
    with pytest.raises(GdsweepError, match="50 x 1 numbers"):
        load(path)


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(st.lists(st.sampled_from([*',,;\t "\n\n\n.-#é', "1", "0", "2.5", "a", "NA", "2015", "Total"]), max_size=40))
def test_any_text_is_read_or_refused(tmp_path_factory, pieces):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_text("".join(pieces), encoding="utf-8")
    try:
        data = load(path)
    except GdsweepError as error:
        assert "cannot be read" not in str(error)
    else:
        assert np.isfinite(data.x).all() and data.x.shape == (len(data.y), len(data.features))


@pytest.mark.parametrize("statistics", [["mean"], ["mean", "std"], ["sum", "mean", "min", "max"]])
def test_unlabelled_statistics_are_asked_about(statistics, path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(50, 9, (40, 3)).round(1), columns=["a", "b", "y"])
    pd.concat([frame, frame.agg(statistics).round(2)]).to_csv(path, index=False)
    with pytest.raises(GdsweepError, match=rf"row 42 is the {statistics[0]}.*data.skip_footer={len(statistics)}\."):
        load(path)
    assert load(path, skip_footer=len(statistics)).y.tolist() == frame["y"].tolist()


@settings(max_examples=60)
@given(st.integers(0, 10**6), st.integers(8, 60), st.integers(2, 9), st.integers(0, 3))
def test_ordinary_rows_are_not_taken_for_summaries(tmp_path_factory, seed, rows, columns, decimals):
    rng, path = np.random.default_rng(seed), tmp_path_factory.getbasetemp() / "ordinary.csv"
    frame = pd.DataFrame((rng.normal(3, 1, (rows, 1)) + rng.normal(0, 0.3, (rows, columns))).round(decimals))
    frame.insert(0, "kind", rng.choice(["All", "one", "two", "three"], rows))
    frame.add_prefix("c").to_csv(path, index=False)
    assert len(load(path).y) == rows
