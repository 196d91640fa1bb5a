"""A run as an MLflow model that needs neither gdsweep nor the store."""

import re
from collections.abc import Mapping
from pathlib import Path

from pipeline.engine import exported
from pipeline.engine.fitted import Fitted, labels_of
from pipeline.engine.inputs import Inputs
from pipeline.engine.prediction import fitted_of, reads_pairs
from pipeline.record.record import Record
from pipeline.support.carrying import standalone
from pipeline.support.disk import write_files
from pipeline.support.errors import GdsweepError
from pipeline.tracking.address import Address
from pipeline.tracking.model_files import NewModel, saved
from pipeline.tracking.store import Store

LIBRARIES = "mlflow", "numpy", "pandas", "pyarrow", "scipy"  # all that the carried code imports
_TYPES = {bool: "boolean", int: "long", float: "double", str: "string"}
_REGISTRY_NAME = re.compile(r"\w([\w .-]{0,248}\w)?")  # other signs would mean something in models:/NAME/1


def model_files(store: Store, address: Address, record: Record) -> dict[str, bytes]:
    """The files of the run's model, by path. Refuses a run that makes no model."""
    _refuse_unfit(record, address)
    fitted, is_sparse = fitted_of(record, Inputs(store, ())), reads_pairs(record)
    had_no_names = is_sparse or (fitted.recipe.get("positions") and not fitted.recipe["categories"])
    model = NewModel(
        *standalone(exported.__name__),
        data=exported.ExportedModel(fitted, is_sparse).as_json(),
        libraries=LIBRARIES,
        columns=fitted.recipe["columns"],
        spellings=fitted.recipe.get("spellings", {}),
        takes_names=not had_no_names,
        outputs=_outputs(fitted),
    )
    return saved(model, record.run)


def check_registry_name(name: str) -> None:
    if not _REGISTRY_NAME.fullmatch(name):
        raise GdsweepError(
            f"'{name}' is no name for the registry. Use up to 250 letters, digits and underscores, "
            "with spaces, dots or hyphens between them."
        )


def write_folder(folder: Path, files: Mapping[str, bytes]) -> None:
    """Writes a model. The folder may hold it already, or a part of it, but nothing else."""
    try:
        if folder.exists() and not folder.is_dir():
            raise GdsweepError(f"{folder} is a file. Name a new or empty folder for the model.")
        for file in folder.rglob("*"):
            name = file.relative_to(folder).as_posix()
            if file.is_dir() and not file.is_symlink():
                continue
            if "__pycache__" not in name and not (name in files and file.read_bytes() == files[name]):
                raise GdsweepError(f"{folder} holds {name}, which is not this model's. Name a new or empty folder.")
        write_files(folder, files)
    except OSError as error:
        raise GdsweepError(f"Cannot write {folder}: {error.strerror}.") from None


def _refuse_unfit(record: Record, address: Address) -> None:
    if record.run.deleted:
        raise GdsweepError(f"Run {record.label} was deleted or replaced. Choose another run, or restore it in MLflow.")
    if record.data and (plugin := record.plugins.get("model")):
        raise GdsweepError(
            f"Run {record.label} cannot be exported: its model is the plug-in {plugin.target}, and nothing says "
            "which libraries and files that code needs. `gdsweep predict` applies it, if it has a method predict."
        )
    if isinstance(fold := record.settings.get("data.fold"), int):
        step = record.result.metrics.get("best_step")
        raise GdsweepError(
            f"Run {record.label} was fitted without fold {fold}, only to score its settings. Export the run that fits "
            f"them to all the training rows, which this gives: gdsweep rerun {record.label} data.fold=refit"
            + ("" if step is None else f" stop.best_step={max(step, 1):.0f}")
            + address.as_option()
        )


def _outputs(fitted: Fitted) -> dict[str, str]:
    kinds = set(map(type, labels_of(fitted.classes)))
    prediction = _TYPES[kinds.pop() if len(kinds) == 1 else float]  # no classes, or such as 0.5 and 1
    classes = fitted.classes if fitted.predictor.model.readout.has_probabilities else ()
    return {"prediction": prediction} | {f"probability {label}": "double" for label in classes}
