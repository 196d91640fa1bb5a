"""Files in LIBSVM's format and SciPy's sparse matrices, from reading them to reruns and predictions."""

import bz2
import gzip
import lzma
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression

import pipeline
from pipeline.data.libsvm import read_examples
from pipeline.support.errors import GdsweepError
from tests.helpers import artifacts_of, dataset, documents, result, write_libsvm

CLEAN = b"+1 1:0.5 3:-2\n-1 2:1e-3\n+1\n-1 1:4 2:5 3:6\n"
X = [[0.5, 0, -2], [0, 1e-3, 0], [0, 0, 0], [4, 5, 6]]


def read(content, name="rows.txt"):
    Path(name).write_bytes(content)
    return read_examples(Path(name), name)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("rows", CLEAN.rstrip()),
        ("data.sparse", CLEAN),
        ("rows.gz", gzip.compress(CLEAN)),
        ("rows.bz2", bz2.compress(CLEAN)),
        ("rows.xz", lzma.compress(CLEAN)),
        ("rows.txt", b"\xef\xbb\xbf" + CLEAN.replace(b"\n", b" \r\n\r\n").replace(b" ", b"\t")),
        ("rows.txt", CLEAN.decode().encode("utf-16")),
        ("rows.txt", "# Zürich\n".encode() + CLEAN.replace(b"\n", b" # a: b\n")),
        ("rows.txt", CLEAN.replace(b"+1", b"1.0 qid:7").replace(b"-1 ", b"-1 qid:8 ")),
        ("rows.txt", CLEAN.replace(b" 1:", b" 0:").replace(b" 2:", b" 1:").replace(b" 3:", b" 2:")),
        ("rows.txt", CLEAN.replace(b"+1\n", b"+1 2:0\n")),
    ],
    ids=range(11),
)
def test_a_file_is_read_however_it_was_saved(name, content):
    x, y, *_ = read(content, name)
    assert x.toarray().tolist() == X and y.tolist() == [1, -1, 1, -1] and x.nnz == 6


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 2:", "line 3 has '2:'"),
        ("1 2:1,5", "line 3 has '2:1,5'"),
        ("1 2:nan", "line 3 has '2:nan'"),
        ("1 -2:1", "line 3 has '-2:1'"),
        ("1 2 3", "line 3 has '2'.*data=table"),
        ("1 3:1 2:1", "line 3 has the index 2 after 3"),
        ("1 3:1 3:1", "line 3 has the index 3 after 3"),
        ("1 99999999999:1", "line 3 has the index 99,999,999,999; the limit"),
        ("1 200001:1", "line 3 has the index 200,001; the limit"),
        ("spam 1:1", "line 3 starts with 'spam'"),
        ("inf 1:1", "line 3 starts with 'inf'"),
        ("1:1 2:1", "line 3 starts with '1:1'"),
        ("1,2 1:1", "line 3 has the label '1,2'"),
    ],
)
def test_a_malformed_line_is_named(line, message):
    with pytest.raises(GdsweepError, match=f"^rows.txt: {message}"):
        read(f"# about\n1 1:1\n{line}\n".encode() + CLEAN)


@pytest.mark.parametrize("content", [b"", b"# nothing\n", b"1\n2\n", gzip.compress(CLEAN)[:-9]], ids=range(4))
def test_a_file_with_no_rows_is_refused(content):
    with pytest.raises(GdsweepError, match=r"no line with a label|cannot be read"):
        read(content)


def test_any_two_labels_give_the_same_fit():
    x, scores = documents(40, 9, 150)
    words = "model=logistic", "model.l2=0.1", "stop.max_iter=9"
    fits = [result(*write_libsvm("t", x, np.where(scores > 0, *pair)), *words) for pair in [(1, 0), (2, 1), (1, -1)]]
    assert fits[0].theta == fits[1].theta == fits[2].theta
    assert dataset("data=libsvm", "data.path=t").features == tuple(f"x{index}" for index in range(1, 10))


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (sparse.csr_array([[0, 1], [np.nan, 2]]), [0, 1], r"x\[1, 0\] is nan"),
        (sparse.eye_array(2), [0, None], r"y\[1\] is nan"),
        (sparse.eye_array(2), [0, 1, 2], "2 rows"),
        (sparse.eye_array(2) * 1j, [0, 1], "real numbers"),
        (sparse.csr_array((2, 10**9)), [0, 1], "limit for sparse data"),
    ],
)
def test_a_faulty_matrix_is_refused(x, y, message):
    with pytest.raises(GdsweepError, match=message):
        pipeline.run(data=(x, y))


def test_a_matrix_stays_sparse_through_its_run_rerun_plots_and_predictions():
    x, scores = documents(1000, 15_000, 20_000)
    labels = np.where(scores > 0, "spam", "ham")
    words = "model=logistic", "model.l2=1e-3", "optimizer=lbfgs"
    (run,) = pipeline.run(*words, data=(sparse.coo_matrix(x), labels)).runs.to_dict("records")
    reference = LogisticRegression(C=1, solver="newton-cg", tol=1e-12).fit(x, labels)
    folder = artifacts_of(run["run_id"])
    assert run["status"] == "converged" and (folder / "fit.png").exists()
    assert (folder / "history.npz").stat().st_size < 1.5e6 and len(run) < 200

    tracemalloc.start()
    verdict, predicted = pipeline.rerun(run["run_id"])["verdict"][0], pipeline.predict(run["run_id"], x.tocsc())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert verdict == "identical" and peak < 8 * 1000 * 15_000 / 3
    np.testing.assert_allclose(predicted["probability spam"], reference.predict_proba(x)[:, 1], atol=1e-8)
    with pytest.raises(GdsweepError, match=r"needs shape \(rows, 15000\)"):
        pipeline.predict(run["run_id"], x[:, :-1])
    assert pipeline.vary(run["run_id"], "model=svm").runs["status"][0] == "converged"


def test_new_rows_are_matched_by_their_indices(cli):
    Path("train").write_text("1 1:1\n2 2:1\n3 3:1\n")
    run_id = pipeline.run("data=libsvm", "data.path=train", "model.intercept=false").runs["run_id"][0]
    for rows, expected, note in ("0 2:5\n", 10, ""), ("0 1:1 3:1 7:9\n", 4, "1 value past x3"):
        Path("new").write_text(rows)
        assert note in cli("predict", run_id, "new").err
        assert pd.read_csv("new_predictions.csv")["prediction"][0] == pytest.approx(expected)
    Path("new").write_text("0 0:1\n")
    with pytest.raises(GdsweepError, match="index 0"):
        pipeline.predict(run_id, Path("new"))


def test_a_file_of_another_kind_gets_advice_that_holds_for_the_command(cli, store):
    Path("rows.svm").write_bytes(CLEAN)
    Path("binary").write_bytes(np.random.default_rng(0).bytes(3000))
    Path("table.csv").write_text("a,y\n1,2\n")
    run_id = pipeline.run("data=libsvm", "data.path=rows.svm", "stop.max_iter=1,2").runs["run_id"][0]
    for file, finding in ("binary", "binary file"), ("table.csv", "only a run with data=table"), ("none", "no file"):
        for command in ("run", "data=libsvm", f"data.path={file}"), ("predict", run_id, file):
            said = cli(*command, code=2).text
            assert finding in said and "data." not in said.replace(str(Path.cwd()), "") and " set " not in said
