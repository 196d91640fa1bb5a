"""A job remembers what was asked as auto."""

import pytest

import pipeline


@pytest.mark.parametrize(
    ("first", "change"),
    [
        ("optimizer=gd", "optimizer.batch_size=32"),
        ("optimizer.batch_size=32", "optimizer.batch_size=null"),
        ("optimizer=adam", "optimizer.lr=0.5"),
        ("optimizer=rmsprop", "optimizer.batch_size=50"),
        ("data=curve init=normal stop.max_iter=20", "model=mlp"),
        ("stop.tol=1e-9 optimizer.schedule=cosine", "optimizer.batch_size=32"),
    ],
)
def test_a_variation_is_the_job_of_a_fresh_launch(store, first, change):
    original = pipeline.run(*first.split(), "data.seed=0,1").runs["run_id"][0]
    varied = pipeline.vary(original, change, "data.seed=2,3").runs
    fresh = pipeline.run(*first.split(), change, "data.seed=2,3", "tracking.experiment=fresh").runs
    assert list(varied["job_id"]) == list(fresh["job_id"])
    assert list(varied["status"]) == list(fresh["status"])
