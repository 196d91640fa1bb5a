"""Whether the launch of a live run is still there.

On its own machine, a launch holds a lock, which the system frees however it ends. Elsewhere, only its silence tells.
"""

import platform
import re
import time
import uuid
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from pipeline.support.disk import locked
from pipeline.tracking.address import Address
from pipeline.tracking.checkpoint_file import checkpoint_folder, store_key
from pipeline.tracking.keys import valid_key
from pipeline.tracking.store import LAUNCH_TAG, LiveRun, Store

SECONDS_OF_SILENCE = 900  # it allows for slow steps, and for clocks that differ


class Presence:
    """Signs of life: of this launch, and of the others that have used the store from here."""

    def __init__(self, address: Address) -> None:
        self._address, self._token, self._lock = address, "", ExitStack()

    def sign(self) -> dict[str, str]:
        """The tag that a live run gets with each update."""
        if not self._token:
            self._token = uuid.uuid4().hex
            with suppress(OSError):  # then silence tells, here too
                self._folder.mkdir(parents=True, exist_ok=True)
                self._lock.enter_context(locked(self._folder / self._token, 0))
                (self._folder / self._token).touch()
        return {LAUNCH_TAG: f"{self._token} {int(time.time())}"}

    def leave(self, has_live_runs: bool) -> None:
        self._lock.close()
        if self._token and not has_live_runs:
            self._forget(self._token)

    def mark_abandoned(self, store: Store) -> list[LiveRun]:
        """Marks the runs of launches that are gone as KILLED, throughout the store. Gives all its live runs."""
        alive = {}  # by token. It comes first, so that every run of a launch that is gone is among those found.
        for file in self._folder.glob("[0-9a-f]" * 32):
            with suppress(OSError):  # another user's
                alive[file.name] = _is_held(file)
        found = store.live.find([experiment for experiment in store.experiments() if not experiment.deleted])
        gone = {run.id: run for run in found if run.state == "RUNNING" and _is_abandoned(run, alive)}
        store.live.kill(list(gone.values()))
        for token in [token for token, is_alive in alive.items() if not is_alive]:
            self._forget(token)
        return [replace(run, state="KILLED") if run.id in gone else run for run in found]

    def _forget(self, token: str) -> None:
        for file in self._folder.glob(f"{token}*"):
            with suppress(OSError):
                file.unlink()

    @property
    def _folder(self) -> Path:
        if self._address.file:
            return checkpoint_folder(self._address) / f"{store_key(self._address)}.launches"
        from platformdirs import user_state_path

        return user_state_path("gdsweep") / valid_key(platform.node()) / f"{store_key(self._address)}.launches"


def _is_abandoned(run: LiveRun, alive: dict[str, bool]) -> bool:
    if not (signed := re.fullmatch(r"(\w+) ([0-9]{1,18})", run.tags.get(LAUNCH_TAG, ""))):
        return False
    return not alive.get(signed[1], time.time() - int(signed[2]) < SECONDS_OF_SILENCE)


def _is_held(file: Path) -> bool:
    try:
        with locked(file, 0):
            return False
    except TimeoutError:
        return True
