"""A model as a folder in MLflow's format."""

import platform
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import numpy as np
import yaml

from pipeline.tracking.connection import mlflow_settings
from pipeline.tracking.store import StoredRun

MANIFEST, _CODE, _DATA = "MLmodel", "code", "data/model.json"
_REQUIREMENTS, _CONDA, _VIRTUALENV = "requirements.txt", "conda.yaml", "python_env.yaml"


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
    """By path, with the manifest last. The same run gives the same bytes.

    Not by MLflow's save_model, which may open and migrate its default store, and packs the user's pyproject.toml.
    """
    with mlflow_settings():
        from mlflow.models import Model
        from mlflow.pyfunc import add_to_model

        fitted_at = datetime.fromtimestamp(run.started // 1000, UTC).replace(tzinfo=None)
        manifest = Model(run_id=run.id, model_uuid=run.id, utc_time_created=fitted_at, signature=_signature(model))
        add_to_model(manifest, model.loader, _DATA, _CODE, conda_env=_CONDA, python_env=_VIRTUALENV)
    pins = [f"{name}=={version(name).partition('+')[0]}" for name in model.libraries]  # no index has a 2.2.0+mkl
    python = platform.python_version()
    conda = {"name": "model", "channels": ["conda-forge"], "dependencies": [f"python={python}", "pip", {"pip": pins}]}
    virtualenv = {"python": python, "build_dependencies": ["pip"], "dependencies": [f"-r {_REQUIREMENTS}"]}
    return {
        **{f"{_CODE}/{path}": text for path, text in sorted(model.code.items())},
        _DATA: model.data,
        _REQUIREMENTS: "".join(f"{pin}\n" for pin in pins).encode(),
        _CONDA: yaml.safe_dump(conda).encode(),
        _VIRTUALENV: yaml.safe_dump(virtualenv).encode(),
        MANIFEST: manifest.to_yaml().encode(),
    }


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
