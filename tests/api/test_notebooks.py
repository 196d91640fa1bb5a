"""The API as it is met in a notebook: its help, its tables and its errors."""

import doctest
import inspect
import re
import shutil
import sys
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

import pipeline
from pipeline.support import progress

FUNCTIONS = [one for name in pipeline.__all__ if inspect.isfunction(one := getattr(pipeline, name))]


def test_the_examples_give_what_they_show(store):
    Path("for-review").mkdir()
    shutil.copy(store, "for-review")  # MLflow takes seconds to make one
    for documented in (pipeline, pipeline.Study, *FUNCTIONS):
        examples = doctest.DocTestParser().get_doctest(inspect.getdoc(documented), {}, documented.__name__, None, None)
        failed, tried = doctest.DocTestRunner().run(examples)
        assert tried and not failed, documented.__name__


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_every_argument_is_described(function):
    section = inspect.getdoc(function).partition("Args:\n")[2].partition("\n\n")[0]
    assert re.findall(r"^    \*?(\w+):", section, re.M) == list(inspect.signature(function).parameters)
    assert function.__name__ in dir(pipeline)


def test_a_study_shows_its_ranking_and_users_text_stays_text(store, page):
    name = "<img src=x onerror=alert(1)>"
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 3)), columns=["a", name, "<b>&amp;"])
    overrides = f"data.target='{name}','<b>&amp;'", "optimizer.lr=0.1,0.5,9", "tracking.experiment='<i>x'"
    study = pipeline.run(*overrides, data=frame)
    page.set_content(study._repr_html_())
    assert page.locator("img, i, td b").count() == 0
    ranking = study.ranking()
    assert page.locator("table").first.locator("td:nth-child(2)").all_inner_texts() == list(ranking["data.target"])
    assert page.locator("table").first.locator("td:last-child").all_inner_texts() == list(ranking["run_id"].str[:8])
    assert "<i>x: 4 converged, 2 diverged" in page.inner_text("div") and study.winner in page.inner_text("div")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pipeline.run("optimizer.lrr=1"), "Did you mean optimizer.lr?"),
        (lambda: pipeline.run(["optimizer=gd"]), "each of the overrides must be a string, not of type list"),
        (lambda: pipeline.run(np.eye(2), [1, 2]), "must be a string, not of type ndarray. See help(pipeline.run)"),
        (lambda: pipeline.run(lr=0.1), "unexpected keyword argument 'lr'"),
        (lambda: pipeline.load(3), "experiment must be a string or None, not 3"),
        (lambda: pipeline.rerun("ab", allow="poisson"), "allow must be a list of strings, not 'poisson'"),
        (lambda: pipeline.delete("regression", yes="no"), "yes must be True or False, not 'no'"),
        (lambda: pipeline.experiments(uri=5), "uri must be a string, a path or None"),
    ],
)
def test_bad_input_is_one_line(call, message):
    with pytest.raises(pipeline.GdsweepError) as raised:
        call()
    (line,) = raised.value._render_traceback_()
    assert message in line


def test_progress_shows_in_a_notebook_and_leaves_nothing_there_or_in_a_log(monkeypatch, capsys):
    def work():
        with progress.watching() as observer:
            observer.progress(3, 4)

    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    work()
    for name in ("IPython", "IPython.display"):
        monkeypatch.setitem(sys.modules, name, Mock())
    work()
    display = sys.modules["IPython.display"].display
    assert 'value="75"></progress> 3/4 jobs' in display.call_args.args[0]["text/html"]
    assert display.return_value.update.call_args.args[0]["text/html"] == "" and capsys.readouterr() == ("", "")
