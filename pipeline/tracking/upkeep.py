"""What the upkeep of every kind of store shares."""

import re
from collections.abc import Iterable

from pipeline.tracking.store import MODEL_TYPE

KEPT_NAME = re.compile(r"[0-9a-f]{32}(\.\w+)*")  # of a kept table or plug-in: its digest, and a suffix
MODEL_ID = re.compile(r"m-[0-9a-f]{32}")  # it names a folder
NAMING_FILE = "result.json"  # the file of a run that holds the digests of all that is kept for it
_DIGEST = re.compile(rb"[0-9a-f]{32}")

RUN_TABLES = "metrics", "latest_metrics", "params", "tags", "runs"  # in the order in which a run can leave them
_MODEL_PARTS = "params", "tags", "metrics"
_LINKS = "FROM inputs WHERE destination_type = 'RUN' AND destination_id = :id"
_MODELS = f"FROM logged_models WHERE source_run_id = :id AND model_type = '{MODEL_TYPE}'"
# As `mlflow gc` removes a run from a database, and also its models and its link to its dataset.
ERASE_RUN = [
    *(f"DELETE FROM logged_model_{part} WHERE model_id IN (SELECT model_id {_MODELS})" for part in _MODEL_PARTS),
    f"DELETE {_MODELS}",
    "DELETE FROM inputs WHERE source_type = 'RUN_OUTPUT' AND source_id = :id",
    f"DELETE FROM input_tags WHERE input_uuid IN (SELECT input_uuid {_LINKS})",
    f"DELETE {_LINKS}",
    *(f"DELETE FROM {table} WHERE run_uuid = :id" for table in RUN_TABLES),
]
ERASE_DATASETS = "DELETE FROM datasets WHERE experiment_id = :id AND dataset_uuid NOT IN (SELECT source_id FROM inputs)"


def unneeded(names: Iterable[str], naming_files: Iterable[bytes | None]) -> list[str]:
    """The kept files that none of these names. It reads no more of them than it must."""
    left = [name for name in names if KEPT_NAME.fullmatch(name)]
    for content in naming_files if left else ():
        digests = {digest.decode() for digest in _DIGEST.findall(content or b"")}
        if not (left := [name for name in left if name.partition(".")[0] not in digests]):
            break
    return left
