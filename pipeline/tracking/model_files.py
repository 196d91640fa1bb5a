"""A model as a folder in MLflow's format."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.support.disk import write_files
from pipeline.support.quiet import environment_defaults, environment_without
from pipeline.tracking.connection import mlflow_settings
from pipeline.tracking.store import StoredRun

MANIFEST = "MLmodel"


@dataclass(frozen=True)
class NewModel:
    loader: str  # the module that MLflow imports
    code: Mapping[str, bytes]  # by path
    data: bytes  # for the loader
    libraries: Sequence[str]
    columns: Sequence[str]
    spellings: Mapping[str, str | int]  # by column, any other name that it may come under
    takes_names: bool  # or else a matrix, with the columns in order
    outputs: Mapping[str, str]  # MLflow's name for each one's type


def saved(model: NewModel, run: StoredRun) -> dict[str, bytes]:
    """By path, with the manifest last. The same run gives the same bytes."""
    with (
        mlflow_settings(),
        environment_without("MLFLOW_UV_AUTO_DETECT"),
        environment_defaults(MLFLOW_UV_AUTO_DETECT="false"),  # or the user's pyproject.toml and uv.lock are packed
        tempfile.TemporaryDirectory() as scratch,
    ):
        from mlflow.models import Model
        from mlflow.pyfunc import save_model

        fitted_at = datetime.fromtimestamp(run.started // 1000, UTC).replace(tzinfo=None)
        write_files(Path(scratch), {"model.json": model.data, **model.code})
        save_model(
            str(folder := Path(scratch, "saved")),
            loader_module=model.loader,
            data_path=str(Path(scratch, "model.json")),
            code_paths=[str(Path(scratch, model.loader.partition(".")[0]))],
            mlflow_model=Model(run_id=run.id, utc_time_created=fitted_at, model_uuid=run.id),
            signature=_signature(model),
            # No index has a local build, such as 2.2.0+mkl.
            pip_requirements=[f"{name}=={version(name).partition('+')[0]}" for name in model.libraries],
        )
        files = sorted(filter(Path.is_file, folder.rglob("*")), key=lambda file: (file.name == MANIFEST, file))
        return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def _signature(model: NewModel) -> Any:
    """Any type will do, as MLflow refuses whole numbers for doubles, and a Categorical for strings."""
    from mlflow.models import ModelSignature
    from mlflow.types.schema import AnyType, ColSpec, Schema, TensorSpec

    inputs: list[Any] = [TensorSpec(np.dtype(float), (-1, len(model.columns)))]
    if model.takes_names:
        names: list[Any] = [*model.columns, *model.spellings.values()]
        names.sort(key=lambda name: name != 0)  # in any other place, MLflow takes 0 for no name
        always = set(model.columns) - set(model.spellings)
        inputs = [ColSpec(AnyType(), name, required=name in always) for name in names]
    return ModelSignature(Schema(inputs), Schema([ColSpec(kind, name) for name, kind in model.outputs.items()]))
