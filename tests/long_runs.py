"""Short runs that pass for long ones: every window of ten steps ends with an update."""

import pytest

from pipeline.api.launching import launch_sweep
from pipeline.api.study import load
from pipeline.descent.loop import Descent
from pipeline.engine import following, live, sweep
from pipeline.record.reading import read_records
from pipeline.support.errors import Interrupted
from pipeline.support.observer import Observer
from pipeline.tracking.opening import open_store
from tests.helpers import bits

WINDOW = 10
LONG = "data=conditioned", "optimizer=adam", "optimizer.lr=0.01", "stop=iterations", "stop.max_iter=50"


def hurry_updates(monkeypatch):
    for name in ("SECONDS_BETWEEN_LOOKS", "SECONDS_BETWEEN_UPDATES", "MOST_SECONDS_BETWEEN_UPDATES"):
        monkeypatch.setattr(following, name, 0)
    monkeypatch.setattr(live, "WORK_PER_SHOWING", 0)
    monkeypatch.setattr(sweep._Launch, "_plots", lambda *arguments: {})  # they take seconds
    usual = Descent._window_length
    monkeypatch.setattr(Descent, "_window_length", lambda *arguments: min(usual(*arguments), WINDOW))


class Watcher(Observer):
    """Calls `look` with the step after each window, before that window's update is stored."""

    def __init__(self, look=lambda step: None):
        self.look, self.notes, self.fronts, self.done = look, [], [], []

    def note(self, text):
        self.notes.append(text)

    def progress(self, ended, total, under_way=0, front=None):
        self.done.append(ended + under_way)
        if front and front.step not in [last.step for last in self.fronts[-1:]] and front.step < front.max_iter:
            self.fronts.append(front)
            self.look(front.step)


def last_of_each(overrides):
    return list({override.partition("=")[0]: override for override in overrides}.values())


def launch(*overrides, look=lambda step: None, config_dir=None):
    launch_sweep(last_of_each(overrides), watcher := Watcher(look), config_dir)
    return watcher


def interrupt(*overrides, at, config_dir=None):
    """With Ctrl-C. The last checkpoint is that of the window before."""

    def look(step):
        if step >= at:
            raise KeyboardInterrupt

    with pytest.raises(Interrupted) as stopped:
        launch_sweep(last_of_each(overrides), watcher := Watcher(look), config_dir)
    return " ".join([*watcher.notes, str(stopped.value)])


def stored_bits(experiment=None, uri=None):
    study = load(experiment, uri=uri)
    with open_store(study.address) as store:
        return {record.job_id: bits(record.result) for record in read_records(store, study.stored)}
