"""The models of runs in any store, and its registry, through MLflow's public client."""

import hashlib
import json
from collections.abc import Mapping
from functools import partial
from http import HTTPStatus
from typing import Any

import yaml
from mlflow import MlflowClient
from mlflow.entities import LoggedModel, LoggedModelOutput
from mlflow.exceptions import MlflowException

from pipeline.support.errors import GdsweepError
from pipeline.tracking.address import Address
from pipeline.tracking.connection import http_status, pages, reporting
from pipeline.tracking.model_files import MANIFEST
from pipeline.tracking.repositories import Repositories
from pipeline.tracking.store import MODEL_TYPE, StoredRun

NAME = "model"  # so that it is also runs:/RUN_ID/model
DIGEST_TAG, VERSIONS_TAG = "gdsweep.digest", "mlflow.modelVersions"


class ClientModels:
    def __init__(self, client: MlflowClient, address: Address, files: Repositories) -> None:
        self.address, self._client, self._files = address, client, files

    @reporting("write the model to")
    def log(self, run: StoredRun, files: Mapping[str, bytes]) -> str:
        client, tags = self._client, {DIGEST_TAG: hashlib.sha256(repr(files).encode()).hexdigest()[:32]}
        if (known := logged_models(client, run.experiment_id)) is None:
            raise GdsweepError(f"The server {self.address} is older than MLflow 3, and cannot keep a model.")
        same = (one for one in known if one.source_run_id == run.id and tags.items() <= one.tags.items())
        model = next(same, None) or client.create_logged_model(
            run.experiment_id, NAME, run.id, tags, dict(run.params), MODEL_TYPE
        )
        if model.status != "READY" or MANIFEST not in self._files.sizes(model.artifact_location):
            manifest = yaml.safe_dump(yaml.safe_load(files[MANIFEST]) | {"model_id": model.model_id}).encode()
            self._files.write(model.artifact_location, {**files, MANIFEST: manifest})
            client.finalize_logged_model(model.model_id, "READY")
        outputs = client.get_run(run.id).outputs
        if not outputs or model.model_id not in [output.model_id for output in outputs.model_outputs]:
            client.log_outputs(run.id, [LoggedModelOutput(model.model_id, int(run.metrics.get("iterations", 0)))])
        return str(model.model_id)

    @reporting("register the model in")
    def register(self, model_id: str, name: str) -> int:
        client, model = self._client, self._client.get_logged_model(model_id)
        try:
            versions = client.create_registered_model(name).latest_versions
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
            versions = client.get_registered_model(name).latest_versions
        latest: Any = max(versions or [], key=lambda one: int(one.version), default=None)
        if latest and latest.source == model.artifact_location:
            return int(latest.version)
        # Given models:/ID as the source, MLflow would look the model up in its default store, and create that.
        made = client.create_model_version(name, model.artifact_location, model.source_run_id, model_id=model_id)
        links = [*json.loads(model.tags.get(VERSIONS_TAG, "[]")), {"name": name, "version": made.version}]
        client.set_logged_model_tags(model_id, {VERSIONS_TAG: json.dumps(links)})  # which its UI reads
        return int(made.version)


def logged_models(client: MlflowClient, experiment_id: str) -> list[LoggedModel] | None:
    """The experiment's models that we made, or none where a server is too old to know of them."""
    try:
        found = list(pages(partial(client.search_logged_models, [experiment_id])))
    except MlflowException as error:
        if http_status(error) not in (HTTPStatus.NOT_FOUND, HTTPStatus.METHOD_NOT_ALLOWED):
            raise
        return None
    return [model for model in found if model.model_type == MODEL_TYPE]
