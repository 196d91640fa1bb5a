"""Refusals from inside an exported model, which carries this file."""

from collections.abc import Iterator
from contextlib import contextmanager

from pipeline.support.errors import GdsweepError


@contextmanager
def as_bad_request() -> Iterator[None]:
    """MLflow's server passes on the message of its own errors alone."""
    from mlflow import MlflowException

    try:
        yield
    except GdsweepError as error:
        raise MlflowException.invalid_parameter_value(str(error)) from None
