import itertools
from pathlib import Path

import pytest
from hydra import compose, initialize_config_dir
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra.conf import HydraConf
from hydra.types import RunMode
from hypothesis import given
from hypothesis import strategies as st
from omegaconf import OmegaConf

from pipeline.jobs.app import hydra_app, launch
from pipeline.jobs.folder import PACKAGED
from pipeline.jobs.keys import flat
from pipeline.jobs.loader import Loader
from pipeline.jobs.overrides import in_hydras_grammar, parse
from pipeline.jobs.schema import OPTIONS, job_of
from pipeline.support.errors import GdsweepError
from tests.helpers import admitted, jobs


def values(key, *overrides, **options):
    return [job.settings.get(key) for job in jobs(*overrides, **options)]


def write(name, text, encoding="utf-8"):
    file = Path("mine", name)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text, encoding=encoding)


@pytest.mark.parametrize(
    "axes",
    [
        {"optimizer": ["momentum", "nesterov"], "optimizer.momentum": [0.5, 0.9], "data.noise": [1, 2.5]},
        {"experiment": ["intercept_slope"], "init.seed": [1, 2], "stop.max_iter": [10]},
        {"model": ["linear", "mlp"], "data": ["curve", "diabetes"], "data.standardize": ["true", "false"]},
        {"init": ["normal"], "init.seed": ["${data.seed}"], "data.seed": [3, 4]},
        {"optimizer": ["adam"], "++optimizer.beta1": [0.1, 0.2], "+base": [0.3, 0.4], "optimizer.lr": ["${base}"]},
        {"init": ["given"], "init.theta": ["[1,2]", "[3,4]"], "stop": ["gradient", "iterations"]},
    ],
)
def test_jobs_equal_hydras_own_composition(axes):
    ours = jobs(*(f"{key}={','.join(map(str, options))}" for key, options in axes.items()))
    with initialize_config_dir(str(PACKAGED), version_base="1.3"):
        for job, point in zip(ours, itertools.product(*axes.values()), strict=True):
            config = compose("config", [f"{key}={value}" for key, value in zip(axes, point, strict=True)])
            config = OmegaConf.to_container(config, resolve=True)
            assert job.settings == job_of(flat(config), None).settings


def test_what_is_remembered_never_changes_a_composition():
    def assert_as_hydras(*lines, config_dir=None):
        with hydra_app(config_dir) as app:
            ours = app.config_loader._anew("config", list(lines))
            plain = ConfigLoaderImpl(app.config_loader.config_search_path)
            theirs = plain.load_configuration("config", list(lines), RunMode.RUN)
        assert OmegaConf.to_yaml(ours) == OmegaConf.to_yaml(theirs)
        assert OmegaConf.get_type(ours.hydra) is OmegaConf.get_type(theirs.hydra) is HydraConf

    assert_as_hydras("experiment=learning_rates", "hydra.job.name=mine")
    assert_as_hydras()
    assert_as_hydras("hydra/launcher=joblib", "hydra/job_logging=none")
    for number in (1, 2):
        write("optimizer/gd.yaml", f"name: gd\nlr: {number}")
        write("hydra/sweeper/gdsweep.yaml", f"params: {{data.seed: {number}}}")
        assert_as_hydras(config_dir="mine")
    assert_as_hydras()


def test_a_combination_of_groups_is_composed_once(monkeypatch):
    calls, by_hydra = [], Loader._by_hydra
    monkeypatch.setattr(Loader, "_by_hydra", lambda *arguments: calls.append(1) or by_hydra(*arguments))
    assert len(jobs("init=normal", "init.seed=range(500)", "optimizer=gd,adam")) == 1000
    assert len(calls) == 3


def test_the_schema_knows_every_packaged_option():
    for group, options in OPTIONS.items():
        assert {file.stem for file in (PACKAGED / group).glob("*.yaml")} == set(options)


def test_a_key_is_left_out_where_it_does_not_apply():
    listed, _ = admitted("optimizer=gd,momentum", "optimizer.momentum=0.5,0.9")
    assert [job.settings.get("optimizer.momentum") for job in listed] == [None, None, 0.5, 0.9]
    assert len({job.id for job in listed}) == 3
    assert listed[0].name == "optimizer=gd" and listed[3].name == "optimizer=momentum momentum=0.9"


def test_job_ids_ignore_spelling_and_tracking():
    def identity(*overrides):
        return admitted(*overrides)[0][0].id

    assert identity("optimizer.lr=1") == identity("optimizer.lr=1.0", "stop.max_iter=2e4", "tracking.series=[loss]")
    assert identity("optimizer.lr=1") != identity("optimizer.lr=1.0000000001")


def test_another_option_drops_what_the_preset_set_for_the_old_one():
    (job,) = jobs("experiment=intercept_slope", "stop=gradient")
    assert (job.settings["stop.tol"], job.settings["stop.max_iter"], job.settings["optimizer.lr"]) == (
        1e-6,
        20000,
        0.01,
    )
    assert values("stop.tol", "+experiment=intercept_slope", "stop=loss_change,relative") == [5e-5, 1e-12]
    assert (
        values("optimizer.lr", "experiment=learning_rates", "optimizer=adam", "init=zeros", "optimizer.lr=0.3")
        == [0.3] * 3
    )


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        (["optimizer.lr=range(0.1,0.4,0.1)"], [0.1, 0.2, 0.3]),
        (["optimizer.lr=tag(log,interval(1e-4,1))", "search.points=5"], [1e-4, 1e-3, 0.01, 0.1, 1]),
        (["optimizer.lr=interval(1,2)", "search.points=3"], [1, 1.5, 2]),
        (["search=zip", "optimizer.lr=0.1,0.2", "model.l2=1,2"], [0.1, 0.2]),
        (["optimizer.lr=.5e-1,auto"], [0.05, "auto"]),
    ],
)
def test_sweeps_give_tidy_values(overrides, expected):
    assert values("optimizer.lr", *overrides) == expected


def test_random_search_is_seeded_and_can_be_widened():
    search = "search=random", "optimizer.lr=tag(log,interval(1e-4,1))", "stop.max_iter=interval(10,99)"
    few, many = (values("optimizer.lr", *search, f"search.trials={count}") for count in (5, 400))
    assert few == many[:5] != values("optimizer.lr", *search, "search.trials=5", "search.seed=1")
    assert 0.4 < sum(rate < 0.01 for rate in many) / 400 < 0.6 and 1e-4 <= min(many) < max(many) <= 1


@pytest.mark.parametrize(
    "text", ["données (1).csv", "~/a.csv", "price ($)", "2015", "007", "it's", "a=b?c", "C:\\data\\x.csv", "f(a,b)"]
)
def test_paths_and_names_work_as_typed(text):
    (job,) = jobs("data=table", f"data.path={text}", f"data.target={text}", f"data.features=[{text}, b]")
    assert (job.settings["data.path"], job.settings["data.target"], job.settings["data.features"]) == (
        text,
        text,
        (text, "b"),
    )


@given(st.text(st.characters(codec="utf-8", exclude_characters="$'\""), min_size=1).filter(lambda text: text != "null"))
def test_any_uri_survives_hydras_grammar(text):
    assert parse(in_hydras_grammar(f"tracking.uri={text}")).value() == text


def test_a_comma_sweeps_unless_the_file_exists():
    Path("a,b.csv").touch()
    assert values("data.path", "data=table", "data.path=a,b.csv", "data.decimal=,") == ["a,b.csv"]
    assert values("data.path", "data=table", "data.path=a 1.csv,b.csv") == ["a 1.csv", "b.csv"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["study.yaml", "study.yml", "study.YAML"])
@pytest.mark.parametrize("header", ["# @package _global_\r\n", ""])
def test_a_preset_as_people_save_it(encoding, name, header):
    write(f"experiment/{name}", f"{header}optimizer:\r\n  lr: .5e-1  # é\r\n", encoding)
    assert values("optimizer.lr", "experiment=study", config_dir="mine") == [0.05]


def test_a_users_file_wins_over_ours_and_need_not_repeat_it():
    write("optimizer/momentum.yaml", "lr: 0.07")
    write("optimizer/quick.yaml", "name: adam\nbeta1: 0.5")
    first, second = jobs("optimizer=momentum,quick", config_dir="mine")
    assert (first.settings["optimizer.lr"], first.settings["optimizer.momentum"]) == (0.07, 0.9)
    assert (second.settings["optimizer"], second.settings["optimizer.beta1"], second.settings["optimizer.beta2"]) == (
        "adam",
        0.5,
        0.999,
    )
    with pytest.raises(GdsweepError, match="would be ignored"):
        jobs("hydra.searchpath=[file://mine]")


def test_a_main_config_of_ones_own():
    write("study.yaml", "defaults: [config, _self_]\nrate: 0.3\noptimizer:\n  lr: ${rate}")
    (job,) = launch(lambda plan: next(plan.rounds()), [], "mine", "study")
    assert job.settings["optimizer.lr"] == 0.3


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("experiment/x.yaml", "optimizer: {lrr: 1}", "Unknown key optimizer.lrr"),
        ("experiment/x.yaml", "optimiser: {lr: 1}", "Unknown key optimiser"),
        ("experiment/x.yaml", "optimizer: {momentum: 0.5}", "applies to no job"),
        ("experiment/x.yaml", "optimizer: {lr: nan}", "optimizer.lr must be"),
        ("experiment/x.yaml", "optimizer: adam", "override /optimizer"),
        ("experiment/x.yaml", "optimizer:\n\tlr: 1", "Cannot read .*x.yaml"),
        ("experiment/x.yaml", "optimizer: {lr: '${nowhere}'}", "Cannot resolve optimizer.lr"),
        ("experiment/x.yaml", "", "x.yaml is empty"),
        ("experiment/x.yaml", "optimizer: {lr: [1, 2]}", "without brackets"),
        ("experiment/x.yaml", "optimizer: {decay: 0.9}", "needs optimizer.schedule=step"),
        ("experiment/x.yaml", "search: {trials: 5}", "needs search=random"),
        ("config.yaml", "optimizer: {lr: 1}", "config"),
    ],
)
def test_a_bad_file_is_refused(name, text, message):
    write(name, text)
    with pytest.raises(GdsweepError, match=message):
        jobs(*["experiment=x"] * name.startswith("experiment"), config_dir="mine")


def test_a_presets_shared_keys_stay_where_it_named_no_option():
    assert values("optimizer.lr", "experiment=fixed_iterations", "optimizer=gd,momentum") == [0.01, 0.01]
    write("experiment/x.yaml", "optimizer: {name: adam, beta1: 0.5}")
    assert values("optimizer", "experiment=x", "optimizer=gd", config_dir="mine") == ["gd"]


def test_a_users_network_starts_at_random_too():
    write("model/mlp.yaml", "hidden: 3")
    write("model/net.yaml", "name: mlp")
    assert values("init", "model=mlp,net,linear", config_dir="mine") == ["normal", "normal", "zeros"]
    assert values("init", "model=net", "init=zeros", config_dir="mine") == ["zeros"]


def test_a_launch_keeps_nothing_of_the_one_before(monkeypatch):
    def seen(*overrides, folder=None):
        return launch(lambda plan: (plan.config.hydra.runtime.cwd, plan.config.optimizer.lr), overrides, folder)

    assert seen("optimizer=adam", "optimizer.lr=3") == (str(Path.cwd()), 3)
    Path("mine/optimizer").mkdir(parents=True)
    monkeypatch.chdir("mine")
    assert seen("optimizer=adam") == (str(Path.cwd()), "auto")
    for rate in (4, 5):
        Path("optimizer/adam.yaml").write_text(f"lr: {rate}")
        assert seen("optimizer=adam", folder=".")[1] == rate
