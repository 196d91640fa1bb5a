"""Handing a run to MLflow as a model."""

from dataclasses import dataclass
from pathlib import Path

from pipeline.engine.exporting import check_registry_name, model_files, write_folder
from pipeline.engine.lookup import find_run
from pipeline.engine.prediction import tell_of_doubts
from pipeline.record.reading import read_records
from pipeline.support.errors import GdsweepError
from pipeline.support.observer import Observer
from pipeline.tracking.address import Address, Uri
from pipeline.tracking.opening import open_store


@dataclass(frozen=True)
class Exported:
    """What `export` did."""

    run_id: str
    model_uri: str  # models:/ID
    registered_uri: str | None  # models:/NAME/VERSION
    tracking_uri: str  # where MLflow finds those two, without any password
    folder: Path | None


def export_run(run_id: str, out: str | Path | None, register: str | None, uri: Uri, observer: Observer) -> Exported:
    if register is not None:
        check_registry_name(register)
    if out in ("", "-"):
        raise GdsweepError("A model is a folder of files. Name a new or empty one.")
    address, folder = Address.of(uri), Path(out).expanduser() if out else None
    with open_store(address) as store:
        (record,) = read_records(store, [find_run(store, address, run_id)], with_history=False)
        files = model_files(store, address, record)
        if folder:  # first, since a user may be allowed to read a store and no more
            write_folder(folder, files)
        tell_of_doubts(record, observer)
        try:
            model_id = store.models.log(record.run, files)
            registered = register and f"models:/{register}/{store.models.register(model_id, register)}"
        except GdsweepError as error:
            if folder:
                raise GdsweepError(f"{error} The model in {folder} is whole.") from None
            raise
    tracking_uri = f"sqlite:///{address.file}" if address.file else address.public
    return Exported(record.run.id, f"models:/{model_id}", registered, tracking_uri, folder)
