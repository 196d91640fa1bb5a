import logging
import os
import signal
import subprocess
import sys

import matplotlib
import mlflow
import numpy as np
import pandas as pd
import pytest
from hydra import compose, initialize_config_dir
from hydra.core.global_hydra import GlobalHydra

import pipeline

RNG = np.random.default_rng(0)
X = RNG.normal(size=(50, 2))
Y = X @ [2, -1] + 3


def test_arrays_and_frames_run_resume_and_rerun(store):
    study = pipeline.run("optimizer.lr=0.3,0.5", data=(X, Y))
    np.testing.assert_allclose(study.runs.filter(like="theta/"), [[3, 2, -1]] * 2)
    frame = pd.DataFrame({"y": Y, "x1": X[:, 0], "x2": X[:, 1]}, index=range(100, 150))
    again = pipeline.run("optimizer.lr=0.3,0.5", "data.target=y", data=frame)
    assert list(again.runs["run_id"]) == list(study.runs["run_id"])
    assert list(pipeline.rerun(experiment=study.name)["verdict"]) == ["identical"] * 2
    np.testing.assert_allclose(pipeline.predict(study.runs["run_id"][0], X)["prediction"], Y)


@pytest.mark.parametrize("data", [(X, Y[:-1]), X, ([["a"]], [1]), (X[:0], Y[:0]), (X * np.inf, Y)])
def test_bad_data_is_refused(data):
    with pytest.raises(pipeline.GdsweepError):
        pipeline.run(data=data)


def test_histories_are_mlflows(client):
    study = pipeline.run("optimizer.lr=0.1,5", "tracking.series=[loss,theta]")
    frame = study.histories(theta=True)
    for run_id in study.runs["run_id"]:
        for key in ("loss", "theta/x1"):
            points = sorted((point.step, point.value) for point in client.get_metric_history(run_id, key))
            assert (
                list(frame.loc[frame["run_id"] == run_id, ["step", key]].itertuples(index=False, name=None)) == points
            )


def test_the_callers_state_is_left_alone(store, tmp_path):
    (tmp_path / "own.yaml").write_text("a: 1")

    def state():
        libraries = (
            mlflow.get_tracking_uri(),
            mlflow.active_run(),
            dict(matplotlib.rcParams),
            GlobalHydra.instance().hydra,
        )
        return *libraries, dict(os.environ), list(logging.root.handlers), np.geterr(), signal.getsignal(signal.SIGTERM)

    with initialize_config_dir(str(tmp_path), version_base="1.3"):
        before, draws = state(), np.random.get_state()[1].copy()
        for rate in (0.1, 0.2):
            assert pipeline.run(f"optimizer.lr={rate}").figures()
        assert state() == before and np.array_equal(np.random.get_state()[1], draws)
        assert compose("own").a == 1


def test_pyplot_is_never_imported(store):
    script = "import sys, pipeline; pipeline.run().report(); assert 'matplotlib.pyplot' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_predictions_keep_the_index_and_the_kind_of_label(store):
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(label=np.where(Y > 3, 7, 2))
    run_id = pipeline.run("model=svm", "optimizer=barzilai_borwein", data=frame).runs["run_id"][0]
    shuffled = frame.sample(frac=1, random_state=0)
    assert (pipeline.predict(run_id, shuffled)["prediction"] == shuffled["label"]).all()
    assert list(pipeline.predict(run_id, X)["prediction"]) == list(frame["label"])
    with pytest.raises(pipeline.GdsweepError, match="shape"):
        pipeline.predict(run_id, np.c_[X, X])


def test_categoricals_are_categories(store):
    frame = pd.DataFrame({"k": pd.Categorical(np.arange(50) % 3), "bin": pd.cut(X[:, 0], 2), "y": Y})
    assert pipeline.run(data=frame).runs.filter(like="theta/").shape[1] == 4
