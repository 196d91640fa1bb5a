"""What listing, resuming and ranking need of a run, as tags under a checksum, since anyone may edit a tag."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pipeline.tracking.keys import clipped

FORMAT_TAG, CHECKSUM_TAG = "gdsweep.format", "gdsweep.checksum"
PRODUCTS = "data.products"  # among the versions, where a polynomial multiplies categories as record format 1 did
# In the order of the fields.
_FIELD_TAGS = (
    *("status", "status_reason", "job_id", "rerun_of", "gdsweep.problem", "gdsweep.held_out"),
    *("gdsweep.reached", "gdsweep.versions", FORMAT_TAG),
)
SUMMARY_TAGS = (*_FIELD_TAGS, CHECKSUM_TAG)
_COST = re.compile(r"[0-9]{1,18}(?:\.[0-9]+)?(?:e-[0-9]+)?")  # it may be a fraction of a pass
_VERSION = re.compile(r'"(\w+\.(?:source|digest|products))": "(\w+)"')


class Summary(NamedTuple):
    status: str
    reason: str
    job_id: str
    parent: str  # the run that it varies, if any
    problem: str  # equal where losses are comparable, but for the data's seed
    held_out: str  # equal where held-out scores are comparable; empty without any
    reached: Sequence[float]  # the cost of each accuracy
    versions: Mapping[str, str]  # digests of the table and the plug-ins, which the settings do not show
    format: str
    is_checked: bool = True  # by the checksum, or by the run's files

    @classmethod
    def claimed(cls, tags: Mapping[str, str], started: int) -> "Summary":
        """The summary that the tags claim, whatever text they hold."""
        texts = [tags.get(tag, "") for tag in _FIELD_TAGS]
        status, reason, job_id, parent, problem, held_out, reached, versions, format = texts
        costs = [int(cost) if cost.isdigit() else float(cost) for cost in _COST.findall(reached)]
        digests = dict(_VERSION.findall(versions))
        is_checked = tags.get(CHECKSUM_TAG) == _checksum(texts, started)
        return cls(status, reason, job_id, parent, problem, held_out, costs, digests, format, is_checked)

    def tags(self, started: int) -> dict[str, str]:
        reached, versions = json.dumps(self.reached, separators=(",", ":")), json.dumps(self.versions)
        texts = [self.status, clipped(self.reason), self.job_id, self.parent, self.problem, self.held_out]
        texts += [reached, versions if self.versions else "", self.format]
        tags = {tag: text for tag, text in zip(_FIELD_TAGS, texts, strict=True) if text}
        return tags | {CHECKSUM_TAG: _checksum(texts, started)}


def _checksum(texts: Sequence[str], started: int) -> str:
    """It holds for one run alone, so that tags which were copied from another do not pass."""
    return hashlib.sha256("\0".join([*texts, str(started)]).encode(errors="replace")).hexdigest()[:16]
