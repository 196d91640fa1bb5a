"""Data from Python has its types already, and nothing in it is guessed."""

import numpy as np
import pandas as pd
import pytest

from pipeline.api.in_memory import as_files
from pipeline.data.files import Files
from pipeline.data.sources import Table
from pipeline.data.table.recipe import encode
from pipeline.support.errors import GdsweepError


def load(data, **keys):
    with as_files(data, None) as files:
        return Table(path=next(iter(files)), **keys).load(Files(files))


def test_y_is_the_target_however_sparse():
    x, y = np.arange(20.0).reshape(10, 2), np.r_[1, 4, 9, [np.nan] * 7]
    for target in (y, pd.Series(["a", "b", "c", *[None] * 7])):
        data = load((x, target))
        assert (data.target, data.x.tolist()) == ("y", x[:3].tolist())
        assert "7 rows with missing cells in y (7)" in data.summary
    with pytest.raises(GdsweepError, match="'y' has no values"):
        load((x, np.full(10, np.nan)))


def test_no_row_is_a_total():
    x = 2.0 ** np.arange(-4, 4)
    assert load((x, 3 * x)).y.tolist() == (3 * x).tolist()
    assert len(load(pd.DataFrame({"k": ["a", "b"] * 3 + ["Total"], "y": [1] * 6 + [6]})).y) == 7


@pytest.mark.parametrize("dtype", ["category", "str", object])
def test_labels_are_believed(dtype):
    labels = ["1", "2.0", "2", "AABB", "NA", "Na", "aabb", "?"]
    column = pd.Series([*labels, None] * 3, dtype=dtype)
    data = load(pd.DataFrame({"k": column, "y": column}))
    assert data.classes == tuple(sorted(labels)) and len(data.y) == 24
    data = load(pd.DataFrame({"k": column, "y": range(27)}))
    assert data.recipe["categories"]["k"] == [*sorted(labels), "(missing)"]


def test_every_column_of_numbers_is_a_feature():
    columns = {
        "when": pd.Timestamp("2024-01-01"),
        "id": [1, 2, 3, 4, 5],
        "date": range(20240101, 20240106),
        "rare": [1, 2, None, None, None],
    }
    data = load(pd.DataFrame(columns).assign(y=0.5))
    assert (data.features, data.recipe["left_out"]) == (("id", "date", "rare"), {"when": "date"})


def test_text_that_never_recurs_is_left_out_by_name():
    frame = pd.DataFrame({"name": ["Ann", "Bo", "Cy"], "a": [1, 2, 4], "y": [2, 3, 7]})
    assert "name (free text)" in load(frame).summary
    assert load(frame.astype({"name": "category"})).features == ("name=Bo", "name=Cy", "a")
    with pytest.raises(GdsweepError, match="'a' holds numbers as strings"):
        load(frame.astype({"a": str}))


def test_rarer_types():
    columns = {"a": pd.arrays.SparseArray([0.0, 1, 0]), "month": pd.period_range("2024", periods=3), "y": [2, 3, 7]}
    data = load(pd.DataFrame(columns))
    assert (data.features, data.x.tolist(), data.recipe["left_out"]) == (("a",), [[0], [1], [0]], {"month": "date"})
    assert load((np.ma.masked_equal([1, -999, 4], -999), [2, 3, 7])).y.tolist() == [2, 7]


def test_y_keeps_its_type_and_its_gaps():
    x = np.arange(4.0)
    assert load((x, pd.Categorical([1, 2, 1, 2]))).classes == ("1", "2")
    assert load((x, ["u", np.nan, "v", "u"])).classes == ("u", "v")
    with pytest.raises(GdsweepError, match=r"shape \(2, 2\)"):
        load((x, x.reshape(2, 2)))


def test_a_frame_from_pandas_follows_the_run_on_its_file(tmp_path):
    (path := tmp_path / "t.csv").write_text("fence,a,y\n" + "NA,1,2\nwire,2,3\n" * 2)
    data = Table(path=str(path)).load(Files())
    with as_files(pd.read_csv(path), None) as files:
        assert encode(Table(path=next(iter(files))).read(Files(files)), data.recipe).tolist() == data.x.tolist()


def test_clean_data_has_the_digest_of_its_file(tmp_path):
    frame = pd.DataFrame({"a": [0.5, 1, 2, 4], "k": list("uvuv"), "b": [True, False] * 2, "y": [1, 2, None, 5]})
    frame.to_csv(tmp_path / "t.csv", index=False)
    assert load(frame).digest == Table(path=str(tmp_path / "t.csv")).load(Files()).digest
