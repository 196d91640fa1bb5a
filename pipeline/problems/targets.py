"""Whether a dataset's target is values or classes to a loss."""

import numpy as np

from pipeline.data.dataset import Dataset
from pipeline.problems.loss import Loss
from pipeline.problems.model import MANY_CLASSES, TWO_CLASSES
from pipeline.problems.registry import MODELS
from pipeline.support.arrays import Array
from pipeline.support.errors import GdsweepError
from pipeline.support.words import either

FEW_VALUES = 20  # a target of no more whole numbers than this is likely to be labels


def classes_for(loss: Loss, dataset: Dataset) -> tuple[str, ...]:
    """The labels that the loss tells apart, or none for regression. Refuses a loss that does not suit them."""
    if not loss.class_counts:
        if dataset.classes and not loss.takes_labels_as_values:
            raise _unsuited(loss, dataset, len(dataset.classes), "fits numbers")
        return ()
    training, test = np.split(dataset.y, [len(dataset.y) - dataset.test_count])
    values = np.unique(training)
    if loss.takes_values and not (dataset.classes or dataset.has_class_numbers or len(values) == 2):
        return ()
    if len(values) not in loss.class_counts or (len(values) > 2 and np.any(values % 1)):
        wanted = "two" if loss.class_counts == TWO_CLASSES else f"2 to {loss.class_counts[-1]}"
        raise _unsuited(loss, dataset, len(values), f"needs {wanted} classes")
    if len(unseen := np.setdiff1d(test, values)):
        raise GdsweepError(
            f"data.test_path: no training row has its class {unseen[0]:g}, so no model can predict that."
        )
    return dataset.classes or tuple(np.format_float_positional(value, trim="-") for value in values)


def ask_if_labels(loss: Loss, dataset: Dataset) -> None:
    """A loss that fits both kinds of target does not guess at a few whole numbers, which may be codes or amounts."""
    if loss.takes_values and loss.class_counts and not classes_for(loss, dataset):
        values = np.unique(dataset.y)
        if 2 < len(values) <= min(FEW_VALUES, len(dataset.y) / 2) and not np.any(values % 1):
            raise GdsweepError(
                f"The target '{dataset.target}' has {len(values)} whole numbers from {values[0]:g} to {values[-1]:g}, "
                f"and model={loss.name} could take them for classes or for amounts. "
                "Set model.task=classification or model.task=regression."
            )


def class_numbers(dataset: Dataset, classes: tuple[str, ...]) -> Array:
    """The target as it is, where there are no classes."""
    return np.unique(dataset.y, return_inverse=True)[1].astype(float) if classes and not dataset.classes else dataset.y


def _unsuited(loss: Loss, dataset: Dataset, count: int, wants: str) -> GdsweepError:
    labels = bool(dataset.classes) or (count <= FEW_VALUES and not np.any(dataset.y % 1))
    if count == 1 or (labels and count not in MANY_CLASSES):
        remedy = "Choose another data.target."
    else:
        others = {name: model() for name, model in MODELS.items()}
        suited = [
            name for name, other in others.items() if (count in other.class_counts if labels else other.takes_values)
        ]
        remedy = f"Use model={either(suited)}, or another data.target."
    kind = "distinct values" if not labels else "class" if count == 1 else "classes"
    if 0 < len(dataset.classes) <= FEW_VALUES:  # which shows a stray word among numbers
        kind += f" ({', '.join(dataset.classes)})"
    return GdsweepError(f"model={loss.name} {wants}, but the target '{dataset.target}' has {count:,} {kind}. {remedy}")
