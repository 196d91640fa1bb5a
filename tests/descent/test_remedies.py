"""A remedy is a set of overrides that works when pasted."""

import re

import pytest

import pipeline
from tests.helpers import result
from tests.remedies import follow, followed, remedy_of


def test_remedies_on_varied_problems_work_and_repeat_nothing():
    worked = []
    for _, job, before, after in followed(10, seed=1):
        asked = {**job.settings, **dict.fromkeys(job.automatic, "auto")}
        remedy = dict(word.split("=") for word in remedy_of(before))
        assert remedy
        # Choosing a group anew drops its keys, so those may be named again.
        assert not [
            key
            for key, value in remedy.items()
            if str(asked.get(key)) == value and key.partition(".")[0] not in remedy.keys() - {key}
        ]
        worked.append(after.status == "converged")
    assert sum(worked) >= 9


@pytest.mark.parametrize(
    ("overrides", "cause", "remedy"),
    [
        ("optimizer.lr=2", "above the stability limit 1.87", "optimizer.lr=auto"),
        ("optimizer.lr=0.01 stop.max_iter=300", "needs about 2,900 steps", "optimizer.lr=auto"),
        ("optimizer.lr=0.5 stop.max_iter=10", "needs about", "stop.max_iter"),
        ("optimizer.batch_size=10 optimizer.lr=0.1 stop.max_iter=200", "jitters", "optimizer.schedule=step"),
        ("optimizer.batch_size=10 optimizer.lr=1e-6 stop.max_iter=200", "far below the safe rate", "optimizer.lr=auto"),
        ("data=diabetes optimizer=rmsprop optimizer.lr=0.1 stop.max_iter=8000", "jitters", "optimizer.lr=auto"),
        ("optimizer=adam optimizer.decay_steps=1 stop.max_iter=99", "decayed to nothing", "decay_steps=auto"),
        ("model=rosenbrock optimizer=adam optimizer.decay_steps=100 stop.max_iter=2000", "too soon", "optimizer="),
        ("data=classification model=logistic optimizer.lr=1e4 stop.max_iter=1000", "above its start", "lr=auto"),
        ("data=classification model=svm optimizer.lr=3 stop.max_iter=30", "above its start", "lr=auto"),
        ("data=breast_cancer model=adaline optimizer.batch_size=100 stop.max_iter=100", "condition", "batch_size=null"),
        ("data=conditioned optimizer.lr=1e-6 stop=loss_change stop.tol=1e-3", "rule was met", "stop=relative"),
        ("data=diabetes data.standardize=false stop.max_iter=100", "condition number", "data.standardize=true"),
        ("data=curve model=mlp init=zeros", "saddle", "init=normal"),
        ("data=curve model=mlp init=zeros optimizer.lr=9", "the loss grew", "init=normal"),
    ],
)
def test_the_cause_is_named_and_its_remedy_works(overrides, cause, remedy):
    _, before, after = follow(overrides.split())
    assert cause in before.reason and remedy in " ".join(remedy_of(before))
    assert after.status == "converged", (before.reason, after.reason)


def test_a_remedy_can_be_pasted_after_rerun(cli, store):
    runs = pipeline.run("optimizer=momentum", "optimizer.momentum=0.5", "optimizer.lr=9,1e-9", "stop=gradient").runs
    for run in runs.itertuples():
        assert "converged: " in cli("rerun", run.run_id, *run.status_reason.partition("; try ")[2].split()).text


def test_the_steps_needed_are_rounded_upward():
    needed = int(result("optimizer.lr=0.00277").metrics["iterations"])
    reason = result("optimizer.lr=0.00277", "stop.tol=0.99e-12", f"stop.max_iter={needed // 1000 * 1000}").reason
    assert needed <= int(re.search(r"needs about ([\d,]+)", reason)[1].replace(",", "")) <= 1.1 * needed


def test_an_overfitting_network_is_not_advised_more_steps():
    words = "data=curve data.n_samples=24 data.noise=0.3 data.test_fraction=0.4 model=mlp model.hidden=24"
    _, before, after = follow(f"{words} data.standardize=true optimizer=barzilai_borwein stop.max_iter=20000".split())
    assert (
        "overfits" in before.reason and remedy_of(before)[0].startswith("model.l2=") and "max_iter" not in before.reason
    )
    assert after.metrics["test_r2"] > before.metrics["test_r2"]


def test_weight_decay_is_answered_with_l2(cli):
    assert cli("run", "optimizer.weight_decay=0.1", code=2).text.endswith("Did you mean model.l2?")
