"""The user's own tags and note on a run. No result depends on them."""

import re
from collections.abc import Mapping

from pipeline.jobs.options import Tracking
from pipeline.support import markdown
from pipeline.support.errors import GdsweepError
from pipeline.tracking.keys import clipped, valid_key
from pipeline.tracking.store import DESCRIPTION_TAG, Edit, StoredRun
from pipeline.tracking.summary import SUMMARY_TAGS

NOTE_TAG = "note"
_OURS = (*SUMMARY_TAGS, "rank", "data_summary", "git_dirty")
MAX_SHOWN_NOTE = 1200  # with its escapes, so that the description still fits a tag
_NOTE = re.compile(r"\ANote: .*\n\n")


def tags_of(tracking: Tracking) -> dict[str, str]:
    for name, _ in tracking.tags:
        if not _is_users(name) or name == NOTE_TAG:
            raise GdsweepError(f"tracking.tags.{name} is a tag of gdsweep's or MLflow's own. Choose another name.")
        if valid_key(name) != name:
            raise GdsweepError(f"MLflow takes no tag named '{name}'. Try tracking.tags.{valid_key(name)}.")
    labels = {**dict(tracking.tags), **({NOTE_TAG: tracking.note} if tracking.note else {})}
    return {key: clipped(text) for key, text in labels.items()}


def with_note(description: str, labels: Mapping[str, str]) -> str:
    """The description with the user's note as its first line, in place of an earlier note."""
    if NOTE_TAG not in labels:
        return description
    return f"Note: {clipped(markdown.prose(labels[NOTE_TAG]), MAX_SHOWN_NOTE)}\n\n{_NOTE.sub('', description)}"


def labelling(run: StoredRun, labels: Mapping[str, str]) -> Edit:
    """What a stored run lacks of them."""
    tags = {key: text for key, text in labels.items() if run.tags.get(key) != text}
    if NOTE_TAG in tags:
        tags[DESCRIPTION_TAG] = with_note(run.tags.get(DESCRIPTION_TAG, ""), tags)
    return Edit(run, tags, {})


def labels_on(run: StoredRun) -> dict[str, str]:
    """Whether a launch gave them, or someone in MLflow."""
    return {key: text for key, text in run.tags.items() if _is_users(key)}


def _is_users(tag: str) -> bool:
    return tag not in _OURS and not tag.startswith(("mlflow.", "gdsweep."))
