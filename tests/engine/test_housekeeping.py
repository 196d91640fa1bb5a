"""list, copy and delete on SQLite, the user's tags, and the word before a large launch."""

import html
import io
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pipeline
from pipeline.engine import following, space
from pipeline.engine.writer import Writer
from pipeline.record.description import Commands, relocated
from pipeline.support import markdown
from pipeline.tracking.address import Address
from pipeline.tracking.checkpoint_file import CheckpointFile
from pipeline.tracking.opening import open_store
from pipeline.tracking.presence import Presence
from pipeline.tracking.sqlite_upkeep import SqliteUpkeep
from pipeline.tracking.store import DESCRIPTION_TAG, LiveRun
from tests.helpers import ROOT, artifacts_of, fingerprint, spoil_tags, sql, unpack_format_1, write_table

RATES = "optimizer.lr=0.1,0.5,9", "stop.max_iter=30"
THEIRS = "share/mlflow.db"


def table(name="t", seed=0):
    rng = np.random.default_rng(seed)
    return write_table(f"{name}.csv", rng.normal(size=(20, 2)), rng.normal(size=20))


def files(folder="runs"):
    return {
        file.relative_to(folder): file.read_bytes()
        for file in Path(folder, "artifacts").rglob("*.*")
        if file.is_file() and file.suffix != ".lock"
    }


def kept(folder="runs"):
    return {file.name for file in Path(folder).glob("artifacts/tables/*")}


def commands(run):
    blocks = re.findall(r"<pre>gdsweep (.*?)</pre>", run.tags[DESCRIPTION_TAG], re.S)
    return [shlex.split(html.unescape(block).replace("\\\n", "")) for block in blocks]


def curves(file):
    return sql(
        """SELECT start_time, end_time, key, step, value FROM metrics JOIN runs USING (run_uuid)
        WHERE key != 'evals' ORDER BY 1, 3, 4""",
        file=file,
    )


@pytest.fixture
def share(empty_store, empty_folder):
    Path("share").mkdir()
    shutil.copy(empty_store, "share")


@pytest.fixture
def study(store):
    return pipeline.run(*table(), *RATES)


def test_a_colleague_with_only_the_folder_reruns_the_copies(cli, store, share, monkeypatch):
    shutil.copytree(ROOT / "docs" / "plugins", "mine")
    sweep = *table(), *RATES, "optimizer=averaged", "tracking.series=[loss,gap,theta]", "+tracking.tags.owner=lab"
    study = pipeline.run(*sweep, config_dir="mine")
    assert "Copied 2 runs" in cli("copy", "t", "--where", "lr < 1", "--to", "share").text
    assert "1 run of t" in (said := cli("copy", "t", "--to", "share").text) and "2 already there" in said
    copies = pipeline.load(uri="share")
    assert fingerprint(copies) == fingerprint(study) and curves(THEIRS) == curves(store)
    assert copies.winner == study.winner and list(copies.runs["tags.owner"]) == ["lab"] * 3
    digest = next(name for name in kept() if name.endswith(".txt")).partition(".")[0]
    shutil.move("share", "colleague/runs")
    for gone in ("runs", "mine"):
        shutil.rmtree(gone)
    Path("t.csv").unlink()
    monkeypatch.chdir("colleague")
    assert cli("rerun", "--experiment", "t", "--allow", digest).text.endswith("3 identical")


def test_the_commands_of_a_copy_name_its_own_store_and_ids(cli, study, share):
    pipeline.vary(study.stored[0].id, "optimizer.lr=0.2,0.3")
    pipeline.copy("t", "share", where="lr = 0.3")
    pipeline.copy("t", "share")
    shutil.rmtree("runs")
    copies = {run.params["optimizer.lr"]: run for run in pipeline.load(uri="share").stored}
    first, varied, alone = copies["0.1"], copies["0.2"], copies["0.3"]
    assert "copied from" in alone.tags[DESCRIPTION_TAG] and alone.summary.parent == study.stored[0].id
    assert "3 already stored" in cli(*commands(first)[0]).text and "2 already stored" in cli(*commands(varied)[0]).text
    assert cli(*commands(varied)[1]).out.startswith(f"identical {varied.id[:8]}")
    assert (
        varied.summary.parent == first.id and first.id in (artifacts_of(varied.id, "share") / "result.json").read_text()
    )


@given(
    st.lists(st.text(st.characters(categories=["L", "N", "P", "S", "Zs"])).map(str.strip), max_size=9),
    st.sampled_from(["", "a.db", "'my runs/a.db'"]),
)
def test_moving_a_command_changes_only_its_store(words, store):
    def description(store):
        made = Commands(shlex.join(f"key={word}" for word in words if word.isprintable()), store, False)
        return f"Mine.\n\n{markdown.command(f'{made.run} {made.arguments}')}"

    assert relocated(description(store), Commands("", "b.db", False), {}) == description("b.db")


def test_an_interrupted_copy_goes_on(cli, study, share, monkeypatch):
    spoil_tags("swapped")
    add = Writer.add

    def interrupted(writer, runs):
        add(writer, runs)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Writer, "add", interrupted)
        assert "the same command copies the rest" in cli("copy", "t", "--to", "share", code=130).text
    assert list(pipeline.rerun(experiment="t", uri="share")["verdict"]) == ["identical"]
    assert pipeline.copy("t", "share").copied == 2 and sql("SELECT count(*) FROM runs", file=THEIRS) == [(3,)]
    assert set(pipeline.load(uri="share").runs["job_id"]) == set(study.runs["job_id"])


def test_a_copy_takes_nothing_damaged_linked_or_held_back(cli, study, share):
    Path("secret").write_text("s3cr3t")
    (artifacts_of(study.stored[0].id) / "notes.txt").symlink_to(Path("secret").absolute())
    (artifacts_of(study.stored[1].id) / "history.npz").write_text("")
    pipeline.run(*table(), *RATES, "tracking.keep_data=false", "tracking.experiment=private")
    assert "no copy of t.csv" in cli("copy", "private", "--to", "share").text and not kept("share")
    said = cli("copy", "t", "--to", "share", code=1).text
    assert "Copied 2 runs" in said and "1 damaged" in said and "notes.txt" in said and kept("share") == kept()
    assert not any(b"s3cr3t" in content for content in files("share").values())


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("copy t --to runs", "store that the runs are in"),
        ("copy t --to ''", "Name the store"),
        ("copy t --to host:5000", "names no store"),
        ("copy t --to new --where 'lr > 10'", "None of the 3 runs"),
        ("delete '' --yes", "Name the experiment"),
        ("delete t --yes --where ''", "filter is empty"),
        ("delete tt --yes", "The nearest: t"),
        ("delete t", "add --yes"),
        ("run +tracking.tags.status=good", "Choose another name"),
        ("run +tracking.tags.a.b=c", "tracking.tags must be"),
        (f"run tracking.note={'x' * 1001}", "at most 1,000"),
    ],
    ids=lambda text: text[:30],
)
def test_refusals(cli, study, command, words):
    before = files()
    assert words in cli(*shlex.split(command), code=2).text
    assert files() == before and len(pipeline.load("t").stored) == 3 and not Path("new").exists()


def test_delete_asks_and_then_frees_all_that_no_other_run_needs(cli, client, study, monkeypatch):
    shared = kept()
    pipeline.run(*table(), *RATES, "tracking.experiment=other")
    for force in ("false", "true"):
        pipeline.run(
            *table("u", 1),
            *RATES[:1],
            "stop=iterations",
            "stop.max_iter=1500",
            "tracking.experiment=t",
            f"force={force}",
        )
    theirs = client.create_run(study.stored[0].experiment_id, tags={"gdsweep.format": "2"}).info.run_id
    for key in ("optimizer", "init", "stop.max_iter"):
        client.log_param(theirs, key, "1")
    client.log_text(theirs, "theirs", "theirs.txt")
    client.set_terminated(theirs)
    full = study.address.file.stat().st_size
    monkeypatch.setattr("sys.stdin", io.StringIO("\ny\n"))
    assert "9 runs (3 deleted in MLflow or replaced)" in cli("delete", "t", code=1).text
    assert "Deleted 6 runs of t, and 1 kept file" in cli("delete", "t", "--where", "data.path = u.csv").text
    assert kept() == shared and len(pipeline.load("t").stored) == 3
    assert study.address.file.stat().st_size < full - 2_000_000
    assert pipeline.delete("t", yes=True).runs == 3 and kept() == shared
    assert pipeline.load().name == "other" and list(pipeline.experiments()["experiment"]) == ["other"]
    client.delete_experiment(client.get_experiment_by_name("other").experiment_id)
    assert "0 - " in (listed := cli("list").text) and "+3 deleted" in listed
    assert pipeline.delete("other", yes=True).kept_files == 1
    assert [file.name for file in files()] == ["theirs.txt"] and sql("SELECT run_uuid FROM runs") == [(theirs,)]
    for name in ("metrics", "latest_metrics", "inputs", "input_tags", "datasets"):
        assert sql(f"SELECT * FROM {name}") == []
    assert sql("PRAGMA foreign_key_check") == [] and len(pipeline.run(*table(), *RATES).stored) == 3


@pytest.mark.parametrize(
    "how", ["whole", "database alone", "beside it", "artifacts", "artifacts/1", "artifacts/tables"]
)
def test_deleting_from_a_copied_store_leaves_the_original_whole(cli, study, how):
    before, uri = files(), "runs/backup.db" if how == "beside it" else "copy/mlflow.db"
    shutil.copytree("runs", "copy")
    if how == "beside it":
        shutil.copy("runs/mlflow.db", uri)
    elif how == "database alone":
        shutil.rmtree("copy/artifacts")
    elif how != "whole":  # that folder is a link to the original's
        shutil.rmtree(f"copy/{how}")
        Path("copy", how).symlink_to(Path("runs", how).absolute())
    said = cli("delete", "t", "--yes", "--uri", uri).text
    assert files() == before and sql("SELECT * FROM runs", file=uri) == []
    assert ("The files of 3 runs stay" in said) == (how not in ("whole", "artifacts/tables"))
    assert how != "whole" or not files("copy")


def test_an_interrupted_delete_goes_on(cli, study, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(SqliteUpkeep, "erase", lambda *arguments: (_ for _ in ()).throw(KeyboardInterrupt))
        assert "deletes the rest" in cli("delete", "t", "--where", "lr > 0.2", "--yes", code=130).text
    assert list(pipeline.rerun(experiment="t")["verdict"]) == ["identical"]
    assert pipeline.delete("t", where="lr > 0.2", yes=True).runs == 2 and len(sql("SELECT 1 FROM runs")) == 1


def test_delete_spares_the_table_of_a_launch_that_has_stored_no_run_yet(study, monkeypatch, capsys):
    commit = Writer.commit

    def after_a_delete(writer, hurry=False):
        monkeypatch.setattr(Writer, "commit", commit)
        assert pipeline.delete("t", yes=True).kept_files == 0
        commit(writer, hurry)

    monkeypatch.setattr(Writer, "commit", after_a_delete)
    pipeline.run(*table(), "optimizer.lr=0.2,0.3")
    Path("t.csv").unlink()
    assert "may still be using" in " ".join(capsys.readouterr().err.split())
    assert list(pipeline.rerun(experiment="t")["verdict"]) == ["identical"] * 2


def test_a_table_that_is_left_with_no_runs_is_deleted(cli, store, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Writer, "commit", lambda *arguments, **keys: (_ for _ in ()).throw(KeyboardInterrupt))
        cli("run", *table(), *RATES, code=130)
    assert "add --yes" in cli("delete", "t", code=2).text and kept()
    assert "Deleted 0 runs of t, and 1 kept file" in cli("delete", "t", "--yes").text and not kept()
    assert "has no runs" in cli("delete", "t", "--yes", code=2).text


def test_unfinished_runs_are_not_copied_and_go_only_once_their_launch_has(cli, study, share):
    address, home = Address.of(None), study.stored[0].experiment_id
    checkpoints, going, gone = CheckpointFile(address, home), Presence(address), Presence(address)
    launches = {"going": going, "killed": gone, "abandoned": gone}
    with open_store(address) as store:
        tags = [{"job_id": job, "mlflow.user": "me", **launch.sign()} for job, launch in launches.items()]
        runs = store.live.begin([LiveRun("", home, 1, study.stored[0].params, one) for one in tags])
        store.live.kill(runs[1:2])
    gone.leave(has_live_runs=True)
    checkpoints.save({job: {"head": b"1"} for job in launches})
    assert "+3 unfinished" in cli("list").text
    assert "Leaving out 3 unfinished runs" in cli("copy", "t", "--to", "share").text
    size = pipeline.experiments()["bytes"][0]
    checkpoints.save({"killed": {"steps": bytes(10**6)}})
    assert pipeline.experiments()["bytes"][0] == size + 10**6
    assert "No filter" in cli("delete", "t", "--unfinished", "--where", "lr = 0.1", "--yes", code=2).text
    assert "Deleted 2 runs" in cli("delete", "t", "--unfinished", "--yes").text
    assert list(checkpoints.read(list(launches))) == ["going"] and kept()
    assert list(pipeline.rerun(experiment="t")["verdict"]) == ["identical"] * 3
    assert "no unfinished runs that have ended" in cli("delete", "t", "--unfinished", "--yes", code=2).text
    said = cli("delete", "t", "--yes").text
    assert "Deleted 3 runs" in said and "still writing 1 more run" in said
    assert sql("SELECT run_uuid FROM runs") == [(runs[0].id,)] and list(checkpoints.read(list(launches))) == ["going"]
    assert "Stop their launch first" in cli("delete", "t", "--yes", code=2).text
    going.leave(has_live_runs=True)
    assert "all unfinished" in cli("delete", "t", "--where", "lr = 0.1", "--yes", code=2).text
    assert pipeline.delete("t", yes=True).runs == 1 and not checkpoints.file.exists()


def test_the_first_format_is_listed_copied_and_deleted(cli, share):
    unpack_format_1()
    listed, tables = pipeline.experiments().set_index("experiment"), kept()
    before = pipeline.load("shops")
    assert listed["runs"]["shops"] == len(before.stored) == pipeline.copy("shops", "share").copied
    assert pipeline.load(uri="share").ranking().drop(columns="run_id").equals(before.ranking().drop(columns="run_id"))
    Path("shops.csv").unlink()
    assert "different" not in set(pipeline.rerun(experiment="shops", uri="share")["verdict"])
    pipeline.delete("shops", yes=True)
    assert kept("share") and kept() == tables - kept("share")
    costly = "gradient_evals > 20"  # by today's count, which has a line search's trials too
    assert len(pipeline.load("rates").where(costly).stored) == 1
    assert pipeline.delete("rates", where=costly, yes=True).runs == 1


def test_list(cli, study):
    pipeline.run("optimizer.lr=0.1,0.9", "stop=iterations", "stop.max_iter=5000", "tracking.experiment=[b]long")
    rows = pipeline.experiments()
    assert list(rows["experiment"]) == ["[b]long", "t"] and list(rows["runs"]) == [2, 3]
    assert rows["winner"][1] == "lr=0.5" and re.search(r"\[b\]long 2 lr=0.9 [\d.]+ MB \d{4}-", cli("list").text)
    on_disk = sum(file.stat().st_size for file in Path("runs").rglob("*") if file.is_file())
    assert 0.6 < rows["bytes"].sum() / on_disk < 1.4


def test_tags_and_a_note_reach_new_and_stored_runs_and_no_job(cli, study):
    labels = "+tracking.tags.owner=J. Müller, lab", "tracking.tags.data=007", "tracking.note=For *figure* 2, <b>"
    assert "2 already stored" in cli("run", *table(), "optimizer.lr=0.1,0.2,0.5", RATES[1], *labels).text
    cli("run", *table(), "optimizer.lr=0.1,0.2", RATES[1], "tracking.note=Again")
    runs = sorted(pipeline.load().where("tags.data = 007").stored, key=lambda run: run.params["optimizer.lr"])
    notes = [run.tags[DESCRIPTION_TAG].partition("\n\n**")[0] for run in runs]
    assert notes == ["Note: Again", "Note: Again", "Note: For &#42;figure&#42; 2, &#60;b&#62;"]
    assert "owner: J. Müller, lab" in cli("show", runs[0].id).text


def test_a_launch_that_may_write_a_lot_says_so_first(cli, store):
    sweep = "run", "init=normal", "init.seed=range(40)"
    said = cli(*sweep).text
    assert said.startswith("40 new runs may write up to 5") and "'tracking.series=[]' it is at most" in said
    assert "may write" not in cli(*sweep).text + cli(*sweep, "tracking.series=[]", "force=true").text


@pytest.mark.parametrize(("dimension", "steps"), [(2, 3000), (20_000, 11)])
def test_the_estimate_holds_for_a_long_run_with_its_state(cli, store, monkeypatch, dimension, steps):
    monkeypatch.setattr(following, "SECONDS_BETWEEN_UPDATES", 0)
    job = "model=worst_case", f"model.dimension={dimension}", "stop=iterations", f"stop.max_iter={steps}"
    sweep = "run", *job, "optimizer.lr=0.001,0.002", "tracking.series=[]"
    estimate = float(re.search(r"([\d.]+) MB", cli(*sweep, "dry_run=true").text)[1]) * 1e6
    cli(*sweep)
    assert len(list(Path("runs").rglob("state.bin"))) == 2
    assert 0.6 * estimate < sum(map(len, files().values())) < 1.2 * estimate


def test_a_launch_that_cannot_fit_is_refused(cli, store, monkeypatch):
    usage = shutil.disk_usage(".")
    monkeypatch.setattr(space.shutil, "disk_usage", lambda folder: usage._replace(free=5_000_000))
    said = cli("run", "optimizer.lr=0.1,0.2", "stop=iterations", code=2).text
    assert "has 5.0 MB free" in said and "tracking.series=[]" in said and not sql("SELECT 1 FROM runs")
    assert "only 5.0 MB is free" in cli("run", "optimizer.lr=0.1,0.2").text
