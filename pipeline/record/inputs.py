"""What a record needs from outside itself: its table and its plug-ins."""

import re
from collections.abc import Sequence
from pathlib import Path

from pipeline.data.dataset import Dataset
from pipeline.data.library import Library
from pipeline.engine.plugins import Plugin, module_of, targets
from pipeline.engine.tasks import Tasks
from pipeline.record.reading import Recorded
from pipeline.support.errors import GdsweepError
from pipeline.tracking.store import Store


class Inputs:
    """`allow` holds the modules that may be imported, each by its name or its file."""

    def __init__(self, store: Store, allow: Sequence[str | Path], config_dir: str | Path | None = None) -> None:
        self._store, self._allow = store, [str(item) for item in allow]
        self._folders = [Path(config_dir).expanduser()] if config_dir else []
        self._makers: dict[str, Tasks] = {}

    def maker(self, recorded: Recorded) -> Tasks:
        """Records of one table and the same plug-ins share one, so that the table is read once."""
        key = repr((recorded.settings.get("data.path"), recorded.data.get("file"), recorded.plugins))
        if key not in self._makers:
            self._makers[key] = Tasks(Library(self.tables(recorded)), lambda _, group: self.plugin(recorded, group))
        return self._makers[key]

    def dataset(self, recorded: Recorded) -> Dataset:
        dataset = self.maker(recorded).dataset(recorded.settings, self.plugins(recorded))
        if recorded.settings["data"] == "table" and dataset.digest != recorded.data.get("digest"):
            raise GdsweepError(
                f"{recorded.settings['data.path']} has changed since run {recorded.run.id[:8]}, and the store has no "
                "copy of it as it was. Put the original file back."
            )
        return dataset

    def plugins(self, recorded: Recorded) -> dict[str, Plugin]:
        return {group: self.plugin(recorded, group) for group in targets(recorded.settings)}

    def plugin(self, recorded: Recorded, group: str) -> Plugin:
        target = recorded.settings[f"{group}._target_"]
        module = module_of(target)
        for file in (Path(item).expanduser() for item in self._allow if item.endswith(".py")):
            if file.stem == module.rpartition(".")[2]:
                if not file.is_file():
                    raise GdsweepError(f"--allow: there is no file {file}.")
                return Plugin.read(target, file)
        if module not in self._allow:
            raise GdsweepError(
                f"Run {recorded.run.id[:8]} uses the plug-in {target}, and a record is not trusted to run code. "
                f"If you trust that module, add --allow {module}, or --allow with its file."
            )
        # The record's own path is followed only inside the working directory, and only to a file of that name.
        was = Path(recorded.plugins.get(group, {}).get("file", "/")).parent
        tails = [Path(*was.parts[at:]).resolve() for at in range(1, len(was.parts))]
        try:
            return Plugin.find(
                target, group, self._folders + [tail for tail in tails if tail.is_relative_to(Path.cwd())]
            )
        except GdsweepError:
            raise GdsweepError(
                f"Cannot find the plug-in {target}. Name its file, as in --allow FOLDER/{module}.py."
            ) from None

    def tables(self, recorded: Recorded) -> dict[str, Path]:
        """The store's copy, or else the file where it was or where it would be now."""
        if recorded.settings["data"] != "table":
            return {}
        typed, file = recorded.settings["data.path"], recorded.data.get("file") or {}
        key = str(file.get("copy"))
        kept = self._store.kept_table(recorded.run, key) if re.fullmatch(r"[0-9a-f]{32}(\.\w+)*", key) else None
        for path in (kept, Path(str(file.get("path", typed))), Path(typed).expanduser().absolute()):
            if path and path.is_file():
                return {typed: path}
        raise GdsweepError(
            f"{typed} is gone, and the store has no copy of it for run {recorded.run.id[:8]}. Put it back."
        )
