"""The shape of the MLflow tables that are read and written in bulk. It is the same from MLflow 3.10 to 3.19."""

from contextlib import closing
from pathlib import Path

from pipeline.tracking.sqlite_file import connect, explained

# Each table's primary key, and its other columns.
SHAPE = {
    "experiments": ("experiment_id", "name artifact_location lifecycle_stage creation_time last_update_time workspace"),
    "experiment_tags": ("key experiment_id", "value"),
    "runs": (
        "run_uuid",
        "name source_type source_name entry_point_name user_id status start_time end_time source_version "
        "lifecycle_stage artifact_uri experiment_id deleted_time",
    ),
    "params": ("key run_uuid", "value"),
    "tags": ("key run_uuid", "value"),
    "metrics": ("key timestamp step run_uuid value is_nan", ""),
    "latest_metrics": ("key run_uuid", "value timestamp step is_nan"),
    "datasets": (
        "experiment_id name digest",
        "dataset_uuid dataset_source_type dataset_source dataset_schema dataset_profile",
    ),
    "inputs": ("source_type source_id destination_type destination_id", "input_uuid step"),
    "input_tags": ("input_uuid name", "value"),
}


def has_known_shape(file: Path) -> bool:
    """One more column makes it unknown, since MLflow may rely on what it holds."""
    expected = {
        (table, column, column in key.split())
        for table, (key, others) in SHAPE.items()
        for column in f"{key} {others}".split()
    }
    with explained(file, "read"), closing(connect(file)) as database:
        query = "SELECT ?1, name, pk > 0 FROM pragma_table_info(?1)"
        return expected == {row for table in SHAPE for row in database.execute(query, [table])}
