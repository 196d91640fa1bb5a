"""Which columns and rows are used, under which names, and how new rows follow them."""

import json

import numpy as np
import openpyxl
import pandas as pd
import pytest

from pipeline.data.table import delimited
from pipeline.data.table.formats import read_sheet
from pipeline.data.table.grid import Dialect
from pipeline.data.table.recipe import encode, gaps, numeric_recipe
from pipeline.data.table.selection import select
from pipeline.support.errors import GdsweepError

PEOPLE = """id,name,born,sex,height,member,weight
1,Ann Lee,1990-01-02,female,1.6,TRUE,55
2,Bo Kim,1985-11-30,male,1.8,false,80
3,Cy Orr,2001-06-15,Male,n/a,true,75
4,Di Fox,1979-03-08,female,1.7,False,?
5,Ed Roy,,male,1.9,True,90
"""


@pytest.fixture(params=[0, 10**9], ids=["in bulk", "as text"])
def read(request, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "LARGE_BYTES", request.param)

    def read(content, **keys):
        (tmp_path / "stored.csv").write_text(content, encoding="utf-8")
        return read_sheet(tmp_path / "stored.csv", Dialect(**keys), "data/people.csv")

    return read


def test_defaults(read):
    data = select(read(PEOPLE), None, None)
    assert (data.name, data.features, data.classes) == ("people", ("sex=male", "height", "member=True"), ())
    assert data.x.tolist() == [[0, 1.6, 1], [1, 1.8, 0], [1, 1.9, 1]]
    assert data.y.tolist() == [55, 80, 90]
    assert data.summary == (
        "data/people.csv: 3 rows; target weight; 3 features: sex=male, height, member=True.\n"
        "Left out: 2 rows with missing cells in weight (1), height (1); "
        "id (identifier); name (free text); born (date).\n"
        "In sex, read Male as male.\nIn member, read TRUE as True, false as False, true as True."
    )
    assert data.recipe["left_out"] == {"id": "identifier", "name": "free text", "born": "date"}


def test_named_columns_and_labels(read):
    sheet = read(PEOPLE)
    data = select(sheet, " SEX", ["ID"])
    assert (data.target, data.features, data.classes) == ("sex", ("id",), ("female", "male"))
    assert data.y.tolist() == [0, 1, 1, 0, 1]
    assert select(sheet, "member", ["id"]).classes == ("False", "True")


@pytest.mark.parametrize("missing", ["", "NA", "n/a", "?", "NaN", " nan ", "null", "None", "#N/A", "."])
def test_missing_cells(missing, read):
    data = select(read(f"a,b,y\n1,2,3\n{missing},5,6\n7,8,10\n"), None, None)
    assert data.x.tolist() == [[1, 2], [7, 8]]
    assert "1 row with missing cells" in data.summary


@pytest.mark.parametrize(
    "heading, cells",
    [
        ("x1", "123"),
        ("year", "123"),
        ("id", "112"),
        ("No", "729"),
        *((name, "123") for name in ("grid", "humid", "valid", "room number", "days to date")),
    ],
)
def test_numbers_that_are_no_identifiers(heading, cells, read):
    content = f"{heading},y\n" + "".join(f"{cell},0.5\n" for cell in cells)
    assert select(read(content), None, None).features == (heading,)


@pytest.mark.parametrize("content", ["0,1\n1,3\n2,5\n", "1,2,3\n2,4,7\n3,6,8\n", "2001,2002\n1999,2000\n2003,2010\n"])
def test_small_whole_numbers_are_no_header(content, read):
    assert len(select(read(content), None, None).y) == 3


def test_a_rare_category_in_the_first_row_is_no_header(read):
    assert len(select(read("green,1\n" + "red,2\nblue,3\n" * 10), None, None).y) == 21


def test_incomplete_rows_at_the_edges_are_data(read):
    sheet = read("1.5,,3\n2.5,1,4\n3.5,2,7\n4.5,,\n")
    assert (sheet.rows, sheet.grid.left_out) == (4, [])


@pytest.mark.parametrize(
    "heading, cells",
    [
        ("id", [71, 35, 35, 98, 12]),
        ("id", [1, 2, "", 4, 5]),
        *((name, [71, 35, 36, 98, 12]) for name in ("customerid", "ID number", "Serial No.", "No.")),
        ("No", range(1, 6)),
        *((name, range(20240101, 20240106)) for name in ("Order Date", "dt")),
        ("date", range(202401, 202406)),
        ("Date", range(45322, 45327)),
        ("timestamp", [964982703, 964981247.5, 1445714835]),
        ("date", ["20141013T000000", "20141209T000000"] * 3),
    ],
)
def test_identifiers_and_dates(heading, cells, read):
    data = select(read(f"{heading},a,y\n" + "".join(f"{cell},0.5,2.5\n" for cell in cells)), None, None)
    assert (data.features, len(data.y), list(data.recipe["left_out"])) == (("a",), len(cells), [heading])


def test_mostly_empty_columns(read):
    sheet = read("a,check,y,notes,more\n1,5,2,odd,\n2,7,4,late,\n" + "3,,5,,\n" * 4)
    data = select(sheet, None, None)
    assert (data.target, data.features, len(data.y)) == ("y", ("a",), 6)
    assert "check (mostly empty)" in data.summary
    assert select(sheet, None, ["check"]).x.tolist() == [[5], [7]]
    assert select(sheet, "check", None).y.tolist() == [5, 7]


@pytest.mark.parametrize("name, second", [("misc", "late"), ("Comments", "odd")])
def test_sparse_remarks_are_neither_target_nor_feature(name, second, read):
    data = select(read(f"a,y,{name},more\n1,2,odd,\n2,4,{second},\n" + "3,5,,\n" * 4), None, None)
    assert (data.target, data.features, len(data.y)) == ("y", ("a",), 6)
    assert f"{name} (free text); more (empty)" in data.summary


@pytest.mark.parametrize("gap, name", [("NA", "NA"), ("?", "?"), ("None", "None"), ("", "(missing)")])
def test_a_missing_category_is_a_category(gap, name, read):
    data = select(read("fence,a,y\n" + f"{gap},1,2\n" * 7 + "brick,2,3\nwire,3,5\n" * 2), None, None)
    assert (len(data.y), data.source_rows) == (11, None)
    assert sorted(data.recipe["categories"]["fence"]) == sorted([name, "brick", "wire"])
    assert encode(read(f"fence,a\n{gap},1\n"), data.recipe).tolist() == data.x[:1].tolist()


@pytest.mark.parametrize("gap, new, code", [("?", "", 0), ("", "NA", 1), ("n/a", "NA", 1), ("NA", "", np.nan)])
def test_new_rows_may_spell_the_gap_otherwise(gap, new, code, read):
    recipe = select(read("fence,a,y\n" + f"{gap},1,2\nBrick,2,3\n" * 2), None, None).recipe
    assert np.array_equal(encode(read(f"fence,a\n{new},7\n"), recipe), [[code, 7]], equal_nan=True)


def test_text_beside_row_numbers(read):
    frame = pd.DataFrame({"sex": ["female", "male"] * 3, "lived": ["no", "yes", "yes"] * 2})
    data = select(read(frame.to_csv()), None, None)
    assert (data.features, data.target, data.y.tolist()) == (("sex=male",), "lived", [0, 1, 1] * 2)


def test_north_america_is_not_an_empty_cell(read):
    data = select(read("region,y\n" + "EU,1\nNA,2\n,3\n" * 2), None, None)
    assert data.features == ("region=NA", "region=(missing)")


def test_a_missing_label_costs_its_row_but_sodium_does_not(read):
    data = select(read("a,element\n" + "1,Na\n2,K\n3,NA\n4,\n" * 2), None, None)
    assert (data.classes, len(data.y)) == (("K", "Na"), 4)
    assert "4 rows with missing cells in element (4)" in data.summary


@pytest.mark.parametrize(
    "cells, levels, remark",
    [
        ("male male Male MALE other", "male other", "read Male as male, MALE as male"),
        ("AABB AaBb aabb", "AABB AaBb aabb", "different categories"),
        ("McKay Mckay", "McKay Mckay", "categories: McKay, Mckay"),
        ("Inc Inc.", "Inc Inc.", "categories: Inc, Inc."),
        ("caf\u00e9 caf\u00e9 cafe\u0301 bar", "bar caf\u00e9", "read cafe\u0301 as caf\u00e9"),
    ],
)
def test_spellings(cells, levels, remark, read):
    data = select(read("k,y\n" + "".join(f"{cell},1.5\n" for cell in cells.split() * 2)), None, None)
    assert data.recipe["categories"]["k"] == levels.split()
    assert remark in data.summary


@pytest.mark.parametrize(
    "cells",
    [
        ["1. Basic", "2. Plus"] * 3,
        ["0", "1", "2", "3+"],
        ["0", "1", "2", "0", "3+", "1"],
        ["4", "6", "8"] * 9 + ["rotary"],
        ["rotary", "4", "6", "8", "4", "6"],
        ["2", "4", "5more"] * 2,
        ["0", "0", "a"] * 3 + ["b"],
        ["1.5Fin", "1Story", "2Story"] * 2,
        ["<5%", "5-10%", ">10%"] * 2,
    ],
)
def test_categories_with_digits(cells, read):
    data = select(read("k,a,y\n" + "".join(f"{cell},{i}.5,1.5\n" for i, cell in enumerate(cells))), None, None)
    assert (data.recipe["categories"]["k"], len(data.y)) == (sorted(set(cells)), len(cells))


def test_new_rows_of_numbers_find_their_categories(read):
    recipe = select(read("k,y\n" + "0,1\n1,2\n3+,4\n" * 2), None, None).recipe
    assert encode(read("k,note\n1,a\n0,b\n"), recipe).tolist() == [[1, 0], [0, 0]]


def test_percentages(read):
    data = select(read("a;b;y\n5%;0,7 %;1\n-1.1%;0;2\n"), None, None)
    assert data.x.tolist() == [[0.05, 0.007], [-0.011, 0]]


@pytest.mark.parametrize(
    "heading, cells",
    [("population", range(20240101, 20240106)), ("date", [2013.25, 2012.5]), ("sales per day", [45322, 31200])],
)
def test_numbers_are_dates_only_by_name_and_value(heading, cells, read):
    assert select(read(f"{heading},y\n" + "".join(f"{cell},0.5\n" for cell in cells)), None, None).features == (
        heading,
    )


def test_side_calculations_beside_a_short_table(read):
    data = select(read("x,y,,,\n0,1.0,,slope,2\n1,3.1,,intercept,1.1\n2,5.2,,r2,0.9\n3,7.1,,,\n4,9.0,,,\n"), None, None)
    assert (data.features, data.target, len(data.y)) == (("x",), "y", 5)
    assert "x4, x5 (beside the table)" in data.summary


SHOPS = "".join(f"shop{i},{i % 3 + 1},{10 + i},{i}.3\n" for i in range(8))


SUMMARIES = {
    "Total": "15,108,30.4",
    "Total (8 shops)": "2,108,",
    "All regions": "2,108,31",
    "Sum:": "15,108,30",
    "Mean": "1.9,13.5,3.8",
    "Average": "2,14,4",
    "Median": "2,13.5,3.8",
    "SD": "0.83,2.45,2.45",
    "Min": "1,10,0.3",
    "Max": "3,17,7.3",
}


@pytest.mark.parametrize("labels", [*([label] for label in SUMMARIES), ["Total", "Mean", "SD"], ["Min", "Max"]])
def test_summaries_by_label_and_arithmetic(labels, read):
    sheet = read("name,rate,a,y\n" + SHOPS + "".join(f"{label},{SUMMARIES[label]}\n" for label in labels))
    assert sheet.rows == 8
    assert ", ".join(labels) in select(sheet, None, None).summary


def test_a_total_at_the_top(read):
    data = select(read("name,rate,a,y\nTotal,15,108,30.4\n" + SHOPS), None, None)
    assert data.x[:, 1].tolist() == list(range(10, 18))


@pytest.mark.parametrize("labels", [["Average"], ["Minimum", "Maximum"], ["Total"], ["Total Recall"], ["Max"]])
def test_a_label_alone_makes_no_summary(labels, read):
    rows = "".join(f"{label},2,5{i},9.5\n" for i, label in enumerate(labels))
    data = select(read("name,rate,a,y\n" + SHOPS + rows), None, None)
    assert len(data.y) == 8 + len(labels)
    assert "data.skip_footer=1" in data.summary


def test_a_category_that_recurs_is_no_summary(read):
    assert read("speed,a,y\n" + "Minimum,1,2\nMaximum,5,9\n" * 3).rows == 6


@pytest.mark.parametrize("index", [True, False])
def test_default_header_of_a_dataframe(index, read):
    data = select(read(pd.DataFrame([[68.84, 5], [12.5, 3], [40.25, 4]]).to_csv(index=index)), None, None)
    assert (data.features, data.target, data.y.tolist()) == (("0",), "1", [5, 3, 4])


def test_stray_quotes_swallow_no_rows(read):
    sheet = read('title\ta\ty\nUp\t1\t2\n"Big\t2\t3\nJaws\t3\t5\n"Heat\t4\t8\nIt\t5\t9\n')
    assert select(sheet, None, None).y.tolist() == [2, 3, 5, 8, 9]


@pytest.mark.parametrize("cell", ["two\nlines", "ends\n", "12 High St, Flat 2\nLeeds", "cost\n1,000,000,000"])
def test_line_breaks_in_cells(cell, read):
    assert read(f'a,text,y\n1,"{cell}",2\n3,b,4\n5,c,7\n').frame()["text"].tolist() == [cell.strip(), "b", "c"]


def test_spaces_in_cells_are_no_separator(read):
    sheet = read("Sales by seller\n" + "".join(f"Ann {i} Lee,{i}.5,7\n" for i in range(9)) + "\nSource: a survey\n")
    assert select(sheet, None, None).x[:, 0].tolist() == [i + 0.5 for i in range(9)]


def test_a_hash_may_belong_to_a_name(read):
    assert read("# of rooms,y\n1,2\n3,5\n").names == ["# of rooms", "y"]
    assert select(read("#x y\n1 2\n3 5\n"), None, ["x"]).features == ("#x",)


def test_source_rows(read):
    data = select(read(PEOPLE), None, None)
    assert (data.source_rows.tolist(), data.source_count) == ([0, 1, 4], 5)
    data = select(read(PEOPLE), "sex", ["id"])
    assert (data.source_rows, data.source_count) == (None, 0)


@pytest.mark.parametrize(
    "body, note",
    [
        ("-,-,m2\nx,A,60\ny,B,70\n", "1 line within the table (-)"),
        ("x,A,60\ny,B,70\nz,B\n", "1 line below the table (z)"),
        ("x,A,60\n#y\nz,B,70\n", "1 line within the table (#y)"),
    ],
)
def test_every_row_passed_over_is_noted(body, note, read):
    sheet = read("name,town,area\n" + body)
    assert (sheet.rows, sheet.grid.left_out) == (body.count("\n") - 1, [note])


def test_rows_may_stop_before_their_remarks(read):
    assert select(read("a,y,remark\n1,2\n3,4,odd\n5,7\n"), "y", ["a"]).y.tolist() == [2, 4, 7]


def test_short_codes_keep_their_case(read):
    assert select(read("gene,y\n" + "AA,1\nAa,2\naa,3\n" * 2), None, None).features == ("gene=Aa", "gene=aa")


def test_any_name(read):
    names = ["a", "a", "a (2)", "A", "m/s [1]", "温度", "intercept", "n" * 300, "k=v", "k", "y"]
    lines = [names, *([*"123456789", label, "1.5"] for label in "uvuv")]
    data = select(read("\n".join(map(",".join, lines))), None, None)
    assert data.features == ("a", "a (3)", *names[2:9], "k=v (2)")


def test_thousands_of_columns(read):
    names = [f"gene{i}" for i in range(2000)]
    data = select(read(",".join(names) + ("\n" + ",".join(["0.5"] * 2000)) * 3), None, None)
    assert data.features == tuple(names[:-1])
    assert "1,999 features" in data.summary and len(data.summary) < 160


@pytest.mark.parametrize(
    "content, keys, expected",
    [
        ("a\ty\n1,234\t1\n2,500\t2\n", {"decimal": "."}, [1234, 2500]),
        ("a\ty\n1,234\t1\n2,500\t2\n", {"decimal": ","}, [1.234, 2.5]),
        ("a\ty\n1,234\t1.5\n2,500\t2\n", {}, [1234, 2500]),
        ("a;y\n1.234;1,5\n2.500;2\n", {}, [1234, 2500]),
        ("a,y\n1.234,1\n2.500,2\n", {}, [1.234, 2.5]),
        ('a,y\n25.461,"21,5"\n28.9,"19,0"\n31.204,"23,1"\n', {}, [25.461, 28.9, 31.204]),
        ('a,y\n25.461,"21,5"\n28.900,"19,0"\n', {"decimal": "."}, [25.461, 28.9]),
    ],
)
def test_what_settles_the_decimal_mark(content, keys, expected, read):
    assert select(read(content, **keys), None, None).x[:, 0].tolist() == expected


def test_stored_numbers_in_a_workbook_are_not_reinterpreted(tmp_path):
    book = openpyxl.Workbook()
    for row in [["a", "b", "y"], [1.234, "1,5", True], [2.125, "2,5", False]]:
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    for decimal in (None, ","):
        data = select(read_sheet(tmp_path / "t.xlsx", Dialect(decimal=decimal), "t.xlsx"), None, None)
        assert (data.x.tolist(), data.classes) == ([[1.234, 1.5], [2.125, 2.5]], ("False", "True"))


def test_dataframe_types(tmp_path):
    frame = pd.DataFrame(
        {
            "x1": [1, 2, 3, 4],
            "count": pd.array([5, None, 7, 9], "Int64"),
            "colour": pd.array(["red", "blue", "blue", "red"], "string"),
            "grade": pd.Categorical([3, 1, 1, 3]),
            "when": pd.date_range("2020-01-01", periods=4),
            "tags": [[1], [2], [], [3, 4]],
            "nothing": [None] * 4,
            "y": pd.array([True, False, False, True], "boolean"),
        },
        index=list("abcd"),
    )
    frame.to_parquet(tmp_path / "t.parquet")
    sheet = read_sheet(tmp_path / "t.parquet", Dialect(), "t.parquet")
    data = select(sheet, None, None)
    assert data.features == ("x1", "count", "colour=red", "grade=3")
    assert data.x.tolist() == [[1, 5, 1, 1], [3, 7, 0, 0], [4, 9, 1, 1]]
    assert (data.classes, data.y.tolist()) == (("False", "True"), [1, 0, 1])
    assert sheet.frame()["count"].tolist() == [5, pd.NA, 7, 9]


def test_new_rows(read):
    recipe = json.loads(json.dumps(select(read(PEOPLE), None, None).recipe))
    sheet = read("Member,code,height,sex\nfalse,007,1.5,MALE\ntrue,008,NA,female\nNA,NA,NA,NA\n")
    expected = [[1, 1.5, 0], [0, np.nan, 1], [np.nan] * 3]
    assert np.array_equal(encode(sheet, recipe), expected, equal_nan=True)
    assert sheet.frame()["code"].tolist() == ["007", "008", "NA"]
    assert encode(read("sex,height,member\nmale,2,true"), recipe).tolist() == [[1, 2, 1]]
    sheet = read("sex,height,member\nother,2,true\nmale,,true\nmale,1,true")
    assert np.isnan(encode(sheet, recipe)).any(axis=1).tolist() == [True, True, False]
    assert gaps(sheet, recipe) == ["1 row whose sex the run never saw (other)", "1 row without height"]
    with pytest.raises(GdsweepError, match="no column 'height'"):
        encode(read("sex,member\nmale,true"), recipe)
    with pytest.raises(GdsweepError, match="'tall' in row 2"):
        encode(read("sex,height,member\nmale,tall,true"), recipe)


def test_new_rows_without_a_header(read):
    recipe = select(read("9,1,2\n8,3,4\n6,5,7\n"), "x1", None).recipe
    for content in ("5,10,20", "10,20", "x3,x2\n20,10"):
        assert encode(read(content), recipe).tolist() == [[10, 20]]
    with pytest.raises(GdsweepError, match="needs 3, or 2 without the target"):
        encode(read("1,2,3,4"), recipe)
    with pytest.raises(GdsweepError, match="needs a header"):
        encode(read("10,20"), numeric_recipe(["x1", "x2"], "y"))


def test_numeric_recipe(read):
    recipe = numeric_recipe(["sepal length (cm)"], "y")
    assert encode(read("sepal length (cm)\n5.1\n4.9\n"), recipe).tolist() == [[5.1], [4.9]]
    assert encode(read("sepal length (cm)\n5.1\n"), recipe).tolist() == [[5.1]]


def test_new_rows_remember_decimal_commas(read):
    recipe = select(read("a;y\n1.200,5;1\n900;2\n"), None, None).recipe
    with pytest.raises(GdsweepError, match=r"'1\.234' in row 2.*data\.decimal"):
        encode(read("a\n1.234\n"), recipe)
