"""A run as rows of MLflow's tables, inside a transaction of a SQLite store."""

import uuid
from collections.abc import Iterable, Mapping
from functools import cache

from pipeline.tracking.sqlite_file import Database
from pipeline.tracking.store import LAUNCH_TAG, NewRun, Points, Series, StoredRun

POINTS_PER_STATEMENT = (256, 32, 4, 1)
TAGS = "(SELECT json_group_object(key, value) FROM tags WHERE run_uuid = runs.run_uuid)"  # of a row of runs, as JSON
AMONG = "IN (SELECT value FROM json_each(?))"  # takes a list as JSON


def insert_run(db: Database, run: StoredRun, state: str, ended: int | None) -> None:
    user = run.tags["mlflow.user"]
    db.execute(
        """INSERT INTO runs (run_uuid, name, source_type, source_name, entry_point_name, user_id, status,
        start_time, end_time, source_version, lifecycle_stage, artifact_uri, experiment_id)
        VALUES (?1, ?2, 'UNKNOWN', '', '', ?3, ?4, ?5, ?6, '', 'active', ?7, ?8)""",
        [run.id, run.name, user, state, run.started, ended, run.artifact_uri, run.experiment_id],
    )
    for table, pairs in (("params", run.params), ("tags", run.tags)):
        db.execute(  # OR FAIL spares SQLite a journal for each statement
            f"""INSERT OR FAIL INTO {table} (key, value, run_uuid)
            SELECT column1, column2, ? FROM {_pairs(len(pairs))}""",
            [run.id, *(part for pair in pairs.items() for part in pair)],
        )


def insert_record(db: Database, run: StoredRun, new: NewRun) -> None:
    if new.live:  # its points so far are among the record's, and the tags that a user has set meanwhile stay
        db.execute("UPDATE runs SET status = ?, end_time = ? WHERE run_uuid = ?", [new.state, new.ended, run.id])
        db.execute("DELETE FROM tags WHERE key = ? AND run_uuid = ?", [LAUNCH_TAG, run.id])
        ours = [(*tag, run.id) for tag in new.live.tags.items()]
        db.executemany("DELETE FROM tags WHERE key = ? AND value = ? AND run_uuid = ?", ours)
        db.executemany(
            "DELETE FROM latest_metrics WHERE key = ? AND run_uuid = ?", [(key, run.id) for key in run.metrics]
        )
        tags = [(*tag, run.id) for tag in run.tags.items()]
        db.executemany("INSERT OR IGNORE INTO tags (key, value, run_uuid) VALUES (?, ?, ?)", tags)
    else:
        insert_run(db, run, new.state, new.ended)
    insert_metrics(db, run, new.metrics, new.series, new.last_step)
    insert_points(db, run.id, new.points, run.started)
    if new.dataset:
        link = uuid.uuid4().hex
        db.execute(
            """INSERT OR IGNORE INTO datasets (dataset_uuid, experiment_id, name, digest, dataset_source,
            dataset_source_type) VALUES (?, ?, ?, ?, ?, 'code')""",
            [uuid.uuid4().hex, run.experiment_id, *new.dataset],
        )
        db.execute(
            """INSERT INTO inputs (input_uuid, source_type, source_id, destination_type, destination_id)
            SELECT ?, 'DATASET', dataset_uuid, 'RUN', ? FROM datasets
            WHERE experiment_id = ? AND name = ? AND digest = ?""",
            [link, run.id, run.experiment_id, *new.dataset[:2]],
        )
        db.execute(
            "INSERT INTO input_tags (input_uuid, name, value) VALUES (?, 'mlflow.data.context', 'training')", [link]
        )


def set_tags(db: Database, run_id: str, tags: Mapping[str, str]) -> None:
    rows = [(*tag, run_id) for tag in tags.items()]
    db.executemany("REPLACE INTO tags (key, value, run_uuid) VALUES (?, ?, ?)", rows)


def mark_deleted(db: Database, run_ids: Iterable[str], when: int) -> None:
    rows = [(when, run_id) for run_id in run_ids]
    db.executemany("UPDATE runs SET lifecycle_stage = 'deleted', deleted_time = ? WHERE run_uuid = ?", rows)


def insert_points(db: Database, run_id: str, points: Points, timestamp: int) -> None:
    columns = "key, timestamp, run_uuid, step, value, is_nan"
    for key, values in points.items():
        db.execute(
            f"""INSERT OR IGNORE INTO metrics ({columns})
            SELECT ?, ?, ?, column1, column2, 0 FROM {_pairs(len(values))}""",
            [key, timestamp, run_id, *(part for pair in values.items() for part in pair)],
        )
        latest = [key, timestamp, run_id, *max(values.items())]
        db.execute(f"REPLACE INTO latest_metrics ({columns}) VALUES (?, ?, ?, ?, ?, 0)", latest)


def insert_metrics(db: Database, run: StoredRun, finals: Mapping[str, float], series: Series, last: int) -> None:
    """Each run has a timestamp of its own, which keeps its points together in the primary key."""
    latest = {**finals, **{key: float(values[-1]) for key, values in series.items()}}
    for table in ("latest_metrics", "metrics") if latest else ():
        db.execute(
            f"""INSERT OR IGNORE INTO {table} (key, value, timestamp, step, run_uuid, is_nan)
            SELECT column1, column2, ?, ?, ?, 0 FROM {_pairs(len(latest))}""",
            [run.started, last, run.id, *(part for pair in latest.items() for part in pair)],
        )
    for key, values in series.items():
        step = 0
        for count in POINTS_PER_STATEMENT:
            while step + count <= last:
                db.execute(_points(count), [key, run.started, run.id, step, *values[step : step + count].tolist()])
                step += count


@cache
def _pairs(count: int) -> str:
    return f"(VALUES {', '.join(['(?, ?)'] * count)})"


@cache
def _points(count: int) -> str:
    """Binding only the values is more than twice as fast as executemany."""
    rows = ", ".join(f"(?1, ?2, ?3, ?4 + {at}, ?{at + 5}, 0)" for at in range(count))
    return f"INSERT OR IGNORE INTO metrics (key, timestamp, run_uuid, step, value, is_nan) VALUES {rows}"
