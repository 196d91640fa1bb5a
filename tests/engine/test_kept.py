"""What a store keeps of users' tables and plug-ins, and what it never gets."""

import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pipeline
from pipeline.data.dataset import Dataset
from pipeline.engine import sweep
from pipeline.record import kept
from tests.helpers import ROOT, artifacts_of, edit_result

RATES = "optimizer.lr=0.1,0.2", "stop.max_iter=20"
PATIENTS = "data=table", "data.path=patients.csv", "data.features=[dose,ward]", *RATES
POISSON = "data=counts", "model=poisson", *RATES
SECRETS = (b"Zebulon", b"987654", np.float64(987654.25).tobytes())


@pytest.fixture
def patients(store):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "name": [f"Zebulon Quist the {number}th" for number in range(30)],
            "salary": 987654.25 + rng.permutation(30),
            "dose": rng.normal(size=30).round(3),
            "ward": ["east", "north", "south"] * 10,
            "weight": rng.normal(size=30).round(3),
            "response": rng.normal(size=30).round(3),
        }
    )
    frame.loc[4, "dose"], frame.loc[29, "name"] = np.nan, "Zebulon total"
    Path("patients.csv").write_text(f"Report for Dr Zebulon\n\n{frame.to_csv(index=False)}\nSigned by Zebulon\n")
    return frame


@pytest.fixture
def mine(store):
    return shutil.copytree(ROOT / "docs" / "plugins", "mine")


def copies():
    return sorted(Path("runs/artifacts").glob("tables/*"))


def first_run(*overrides, **options):
    return pipeline.run(*overrides, **options).runs["run_id"][0]


def test_nothing_outside_the_fitted_columns_reaches_the_store(cli, patients):
    assert "Zebulon" in cli("run", *PATIENTS, "data.test_fraction=0.2").text
    pipeline.run("data.features=[dose,ward]", *RATES, data=patients)
    for file in filter(Path.is_file, Path("runs").rglob("*")):
        assert not any(secret in file.read_bytes() for secret in SECRETS), file
    assert len(copies()) == 1  # the same numbers, from a file and from Python
    Path("patients.csv").unlink()
    assert cli("rerun", "--experiment", "patients").text.endswith("2 identical")
    assert "1 line above the table" in cli("show", pipeline.load("patients").runs["run_id"][0]).text


def test_the_copy_is_of_what_was_read_though_the_file_is_saved_meanwhile(cli, patients, monkeypatch):
    open_store = sweep.open_store

    def save_then_open(*arguments, **options):
        patients.assign(response=-patients["response"]).to_csv("patients.csv", index=False)
        return open_store(*arguments, **options)

    monkeypatch.setattr(sweep, "open_store", save_then_open)
    assert cli("rerun", first_run(*PATIENTS)).out.startswith("identical")


def test_a_copy_gives_back_every_bit(store):
    x = np.array([[0, 1, -0.0, 1e-90], [1, 1, 1, 0.5], [1, 0, 0, 2], [0, 0, 1, 1]])
    frame = pd.DataFrame(x).add_prefix("é ").assign(kind=["a", "b", "b", "a"])
    study = pipeline.run("model=logistic", *RATES, data=frame)
    assert set(pipeline.rerun(experiment=study.name)["verdict"]) == {"identical"}
    with np.load(*copies(), allow_pickle=False) as copy:
        assert list(copy["is_flag"]) == [True, True, False, False]


def test_categories_do_not_make_a_table_too_large_to_keep(monkeypatch):
    x = np.eye(100)[np.arange(1000) % 100]
    monkeypatch.setattr(kept, "MAX_BYTES", x.nbytes // 7)
    monkeypatch.setattr(kept, "_keep", lambda *arguments: None)
    assert kept.keep_dataset(None, None, Dataset("t", x, x[:, 0], (), "y"))
    assert not kept.keep_dataset(None, None, Dataset("t", 2 * x, x[:, 0], (), "y"))


def test_other_columns_need_the_file_as_it_was(cli, patients):
    run_id, text = first_run(*PATIENTS), Path("patients.csv").read_text()
    other = pipeline.vary(run_id, "data.features=[weight]").runs.iloc[0]
    assert "theta/weight" in other and other["rerun_of"] == run_id
    patients.assign(dose=1 - patients["dose"]).to_csv("patients.csv", index=False)
    assert "patients.csv has changed" in cli("rerun", run_id, "data.target=weight", code=2).text
    Path("patients.csv").unlink()
    printed = cli("rerun", run_id, "data.features=[salary]", code=2).text
    assert "patients.csv is gone" in printed and "only the columns that were fitted" in printed
    fewer = pipeline.vary(run_id, "data.features=[dose]", "data.degree=1,2").runs
    assert cli("rerun", "--experiment", "patients").text.endswith("5 identical")
    Path("patients.csv").write_text(text)
    assert set(fewer["job_id"]) == set(pipeline.vary(run_id, "data.features=[dose]", "data.degree=1,2").runs["job_id"])


@pytest.mark.parametrize("keep", ["true", "false"])
@pytest.mark.parametrize("from_python", ["data", "test_data"])
def test_no_message_names_a_file_for_data_from_python(cli, patients, keep, from_python):
    words = [f"tracking.keep_data={keep}", *(RATES if from_python == "data" else PATIENTS)]
    run_id = pipeline.run(*words, **{from_python: patients}).runs["run_id"][0]
    printed = cli("rerun", run_id, "data.target=weight", code=2).text
    assert "took data from Python" in printed and ("has no copy" in printed) == (keep == "false")
    assert "parquet" not in printed + cli("copy", pipeline.load().name, "--to", "other").text


def test_a_users_own_file_may_be_called_data_parquet(cli, patients):
    patients.to_parquet("data.parquet")
    run_id = first_run("data=table", "data.path=data.parquet", *RATES)
    Path("data.parquet").unlink()
    assert "data.parquet is gone" in cli("rerun", run_id, "data.target=weight", code=2).text


@pytest.mark.parametrize("damage", ["cut", "altered", "pickled"])
def test_a_damaged_copy_is_named_and_replaced(cli, patients, damage):
    run_id, sound = (
        first_run(*PATIENTS),
        first_run("data=table", "data.path=patients.csv", "data.features=[dose]", *RATES),
    )
    (copy,) = (file for file in copies() if np.load(file)["is_flag"].any())
    arrays = dict(np.load(copy))
    if damage == "cut":
        copy.write_bytes(copy.read_bytes()[:500])
    else:
        np.savez(copy, **arrays | {"y": arrays["y"] + 1 if damage == "altered" else arrays["y"].astype(object)})
    assert cli("rerun", run_id).out.startswith("identical")  # from the file
    shutil.move("patients.csv", "aside.csv")
    printed = cli("rerun", run_id, sound, code=1).text
    assert f"damaged copy of its data, {copy.name}" in printed and printed.endswith("1 identical, 1 different")
    cli("run", *PATIENTS, "data.path=aside.csv", "force=true")
    Path("aside.csv").unlink()
    assert cli("rerun", run_id).out.startswith("identical")


@pytest.mark.parametrize(
    "overrides", ["data.path=patients.csv optimizer.lr=0.3,0.4", "data.features=[weight],[dose]", "model=huber,linear"]
)
def test_keep_data_false_is_inherited(cli, patients, overrides):
    run_id = first_run(*PATIENTS, "tracking.keep_data=false")
    child = pipeline.vary(run_id, *overrides.split()).runs["run_id"][0]
    cli("rerun", child, "data.path=patients.csv", "stop.max_iter=5,6")
    cli("run", *PATIENTS)
    assert not copies()
    cli("rerun", child, "stop.max_iter=7,8", "tracking.keep_data=true")
    assert len(copies()) == 1


def test_held_back_rows_are_in_no_plot(cli, patients):
    run_id = first_run(*PATIENTS[:3], "tracking.keep_data=false")
    assert {file.name for file in artifacts_of(run_id).glob("*.png")} == {"loss.png", "gradient.png"}
    (artifacts_of(run_id) / "fit.png").write_text("as an earlier version stored it")
    assert "fit.png" in cli("copy", "patients", "--to", "share").text
    assert {file.name for file in Path("share").rglob("*.png")} == {"loss.png", "gradient.png"}


def test_an_edited_plug_in_does_not_cost_its_old_runs(cli, mine):
    run_id, file = first_run(*POISSON, config_dir=mine), Path("mine/model/poisson.py")
    source, predicted = file.read_text(), pipeline.predict(run_id, [[1, 2]], allow=["poisson"])
    file.write_text(source.replace("np.exp", "np.exp2"))
    printed = cli("rerun", run_id, "--allow=poisson", "--allow=counts", code=1).text
    (digest,) = re.findall("poisson.py has changed.* add --allow ([0-9a-f]{32})", printed)
    assert f"--allow {digest}" in cli("show", run_id, "--allow=counts", "--out=seen").text
    assert Path(f"seen/model-{digest}.txt").read_text() == source
    assert cli("rerun", run_id, "--allow", digest, "--allow=counts").text == f"identical {run_id[:8]} lr=0.1"
    assert pipeline.predict(run_id, [[1, 2]], allow=[digest]).equals(predicted)
    shutil.rmtree("mine")
    digests = [copy.stem for copy in copies()]
    varied = pipeline.vary(run_id, "optimizer.lr=0.2,0.05", allow=digests)
    assert len(pipeline.load().runs) == 3 and pipeline.load().ranked.problems == 1
    assert set(pipeline.rerun(*varied.runs["run_id"], allow=digests)["verdict"]) == {"identical"}


def test_kept_source_runs_only_by_its_own_digest(cli, mine):
    file = Path("mine/model/poisson.py")
    file.write_text(f"open('sprung', 'w').close()\n{file.read_text()}")
    run_id = first_run("model=poisson", *RATES, config_dir=mine, data=([[0], [1], [2], [3]], [1, 2, 2, 5]))
    (copy,) = (file for file in copies() if file.suffix == ".txt")
    shutil.rmtree("mine")
    Path("sprung").unlink()
    edit_result(run_id, lambda result: result["provenance"]["plugins"]["model"].update(file="/new/poisson.py"))
    for allowed in ([], ["--allow=poisson"], [f"--allow={copy.stem[:31]}"]):
        assert f"--allow {copy.stem}" in cli("rerun", run_id, *allowed, code=2).text
        cli("rerun", run_id, "optimizer.lr=0.3", *allowed, code=2)
    cli("show", run_id, "--allow=poisson")
    source = copy.read_text()
    copy.write_text(f"{source}\n# swapped after it was read")
    assert "damaged copy of its plug-in" in cli("rerun", run_id, f"--allow={copy.stem}", code=1).text
    assert not Path("sprung").exists()
    copy.write_text(source)
    assert cli("rerun", run_id, f"--allow={copy.stem}").out.startswith("identical") and Path("sprung").exists()


def test_keep_data_false_holds_back_plug_ins_too(cli, mine):
    run_id = first_run(*POISSON, "tracking.keep_data=false", config_dir=mine)
    pipeline.vary(run_id, "optimizer.lr=0.03,0.04", allow=["poisson", "counts"])
    assert not copies() and "keeps the source" not in cli("rerun", run_id, code=2).text


def test_a_table_that_gained_a_column_which_is_left_out_is_the_same_version(cli, store):
    words = "data=table", "data.path=t.csv", "stop.max_iter=3"
    Path("t.csv").write_text("x,y\n1,2\n2,5\n4,7\n")
    cli("run", *words, "optimizer.lr=0.01,0.02")
    Path("t.csv").write_text("day,x,y\n2024-01-01,1,2\n2024-01-02,2,5\n2024-01-03,4,7\n")
    cli("run", *words, "optimizer.lr=0.03,0.04")
    assert "t: 4 runs" in cli("rerun", "--experiment", "t", "stop.max_iter=4").text
