"""The optimizers of Optax and PyTorch, from YAML alone. `python -m tests.libraries` tries all of them."""

import importlib
import os
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml

import pipeline
from pipeline.record import provenance
from pipeline.support.errors import GdsweepError
from tests.helpers import admitted, artifacts_of, jobs, result
from tests.libraries import optax_loop, ours, torch_loop


def library(name):
    return importlib.import_module(name) if os.environ.get("CI") else pytest.importorskip(name)


def option(text):
    Path("mine/optimizer").mkdir(parents=True, exist_ok=True)
    Path("mine/optimizer/theirs.yaml").write_text(text)
    return "optimizer=theirs"


OPTAX = {
    "{_target_: optax.rmsprop, _partial_: true, learning_rate: 0.05, decay: 0.5}": lambda optax: optax.rmsprop(
        0.05, 0.5
    ),
    "{_target_: optax.lbfgs}": lambda optax: optax.lbfgs(),
    """
    _target_: optax.chain
    _args_:
      - {_target_: optax.clip, max_delta: 0.1}
      - {_target_: optax.sgd, learning_rate: {_target_: optax.cosine_decay_schedule, init_value: 1.0, decay_steps: 9}}
    """: lambda optax: optax.chain(optax.clip(0.1), optax.sgd(optax.cosine_decay_schedule(1.0, 9))),
}


@pytest.mark.parametrize(
    ("text", "batch_size"), [*zip(OPTAX, [16, None, 16], strict=True)], ids=["rms", "lbfgs", "chain"]
)
def test_optax_runs_as_in_its_own_loop(text, batch_size):
    optax = library("optax")
    path = ours(6, option(text), f"optimizer.batch_size={batch_size or 'null'}", config_dir="mine")
    np.testing.assert_allclose(path, optax_loop(lambda: OPTAX[text](optax), 6, batch_size), rtol=1e-11)
    assert not sys.modules["jax"].config.jax_enable_x64


@pytest.mark.parametrize(
    ("name", "keys", "batch_size"),
    [
        ("AdamW", {"weight_decay": 0.01, "betas": [0.8, 0.9]}, None),
        ("SGD", {"lr": 0.1, "momentum": 0.5, "nesterov": True}, 16),
        ("LBFGS", {"line_search_fn": "strong_wolfe", "max_iter": 2}, None),
    ],
)
def test_pytorch_runs_as_in_its_own_loop(name, keys, batch_size):
    torch = library("torch")
    chosen = option(yaml.safe_dump({"_target_": f"torch.optim.{name}", "_partial_": True, **keys}))
    path = ours(6, chosen, f"optimizer.batch_size={batch_size or 'null'}", config_dir="mine")
    expected = torch_loop(lambda tensors: getattr(torch.optim, name)(tensors, **keys), 6, batch_size)
    np.testing.assert_allclose(path, expected, rtol=1e-11)


def test_a_users_own_subclass_of_pytorch_gets_our_schedule():
    library("torch")
    Path("own.py").write_text("import torch\nclass Plain(torch.optim.SGD): pass")
    paced = "optimizer.lr=1/L", "optimizer.schedule=cosine", "optimizer.warmup=3"
    np.testing.assert_allclose(ours(9, "+optimizer._target_=own.Plain", *paced), ours(9, *paced), rtol=1e-12)


def test_without_a_rate_of_its_own_it_gets_one_that_suits_it():
    library("optax")
    assert result("+optimizer._target_=optax.sgd").metrics["lr"] == result().metrics["lr"]
    adam, theirs = result("optimizer=adam"), result("+optimizer._target_=optax.adam")
    assert theirs.status == "converged" and theirs.metrics["lr"] == pytest.approx(adam.metrics["lr"])


def test_values_that_yaml_leaves_as_text_mean_what_they_say():
    library("torch")
    plain = "betas: [0.8, 0.9]\nmaximize: false\nweight_decay: 0.01\nforeach: null"
    as_text = "betas: (0.8, 0.9)\nmaximize: 'false'\nweight_decay: '1e-2'\nforeach: None"
    ids = [
        admitted(option(f"_target_: torch.optim.Adam\n{keys}"), config_dir="mine")[0][0].id for keys in (plain, as_text)
    ]
    assert ids[0] == ids[1]


def test_keys_are_swept_whether_the_file_has_them_or_not():
    library("optax")
    chosen = option("{_target_: optax.lion, learning_rate: 0.5}")
    swept = jobs(chosen, "optimizer.b1=0.8,0.9", "optimizer.learning_rate=0.1,0.2", config_dir="mine")
    assert [(job.name, job.optimizer.lr) for job in swept][::3] == [
        ("b1=0.8 learning_rate=0.1", 0.1),
        ("b1=0.9 learning_rate=0.2", 0.2),
    ]
    assert jobs(chosen, "optimizer.lr=3", config_dir="mine")[0].optimizer.lr == 3


@pytest.mark.parametrize(
    ("text", "more", "words"),
    [
        ("_target_: optax.loin", "", "Did you mean lion"),
        ("{_target_: optax.sgd, betas: 1}", "", "unexpected keyword argument 'betas'"),
        ("{_target_: optax.sgd, learning_rate: {_target_: os.getpid}}", "", "os.getpid is not of optax"),
        ("{_target_: optax.sgd, learning_rate: {_target_: optax.constant_schedule}}", "optimizer.lr=1", "single rate"),
        ("{_target_: optax.sgd, lr: 1}", "optimizer.learning_rate=2", "optimizer.lr is set too"),
        ("_target_: optax.sgd", "model.l1=1", "takes no proximal steps"),
        ("_target_: torch.load", "", "is not of torch.optim"),
        ("_target_: torch.optim.lr_scheduler.StepLR", "", "is no optimizer"),
    ],
)
def test_refusals(text, more, words):
    library("torch" if "torch" in text else "optax")
    with pytest.raises(GdsweepError, match=words):
        admitted(option(text), *more.split(), config_dir="mine")


def test_the_record_has_the_versions_and_a_rerun_needs_leave(cli, store, monkeypatch):
    optax = library("optax")
    chosen = option("{_target_: optax.rmsprop, learning_rate: 0.05, decay: 0.5}")
    (run_id,) = pipeline.run(chosen, "stop.max_iter=20", config_dir="mine").runs["run_id"]
    assert f'"optax": "{optax.__version__}"' in (artifacts_of(run_id) / "result.json").read_text()
    with monkeypatch.context() as without:
        without.setitem(sys.modules, "pipeline.optimizers.libraries.optax", None)  # so importing it would fail
        for overrides in [], ["stop.max_iter=9"]:
            assert "add --allow optax" in cli("rerun", run_id, *overrides, code=2).text
    assert "identical" in cli("rerun", run_id, "--allow", "optax").text
    cli("rerun", run_id, "optimizer.eps=0.5", "--allow", "optax")
    runs = pipeline.load().runs
    assert list(runs["optimizer.own_decay"]) == [0.5, 0.5] and list(runs["optimizer.lr"]) == [0.05, 0.05]
    monkeypatch.setattr(provenance, "_version", lambda name: "99")
    monkeypatch.setattr(
        "pipeline.problems.rows.Rows.backward", _rounded_otherwise(pipeline.problems.rows.Rows.backward)
    )
    assert f"optax {optax.__version__} -> 99" in cli("rerun", run_id, "--allow", "optax").text


def _rounded_otherwise(product):
    return lambda *arguments: product(*arguments) * (1 + 1e-15)
