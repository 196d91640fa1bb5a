"""Checking a Python caller's arguments against a function's annotations, as argparse does for the command."""

import inspect
import os
import reprlib
from collections.abc import Callable, Collection, Sequence
from functools import wraps
from numbers import Integral
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, ParamSpec, TypeVar, get_args, get_origin

from pipeline.support.errors import GdsweepError
from pipeline.support.words import either

P = ParamSpec("P")
T = TypeVar("T")

# For an annotation: the class that a value must have, and its name in a message. Data is checked where it is read.
_KINDS: dict[Any, tuple[type, str]] = {
    str: (str, "a string"),
    Path: (os.PathLike, "a path"),
    bool: (bool, "True or False"),
    int: (Integral, "a whole number"),
    NoneType: (NoneType, "None"),
}


def checks_arguments(function: Callable[P, T]) -> Callable[P, T]:
    """An argument of the wrong kind is refused by name, and not by a traceback from deep inside."""
    signature = inspect.signature(function)
    advice = f"See help(pipeline.{function.__qualname__})."

    @wraps(function)
    def checked(*arguments: P.args, **options: P.kwargs) -> T:
        try:
            given = signature.bind(*arguments, **options).arguments
        except TypeError as error:
            raise GdsweepError(f"{function.__name__}(): {error}. {advice}") from None
        for name, value in given.items():
            parameter = signature.parameters[name]
            is_many = parameter.kind is parameter.VAR_POSITIONAL
            for one in value if is_many else [value]:
                if wanted := _wanted_instead(one, parameter.annotation):
                    subject = f"each of the {name}" if is_many else name
                    raise GdsweepError(
                        f"{function.__name__}(): {subject} must be {wanted}, not {_shown(one)}. {advice}"
                    )
        return function(*arguments, **options)

    return checked


def _wanted_instead(value: Any, annotation: Any) -> str:
    """In words, or nothing where the value fits."""
    if get_origin(annotation) is Sequence:
        (item,) = get_args(annotation)
        is_list = isinstance(value, Collection) and not isinstance(value, str)
        return "" if is_list and not any(_wanted_instead(one, item) for one in value) else "a list of strings"
    choices = get_args(annotation) if get_origin(annotation) is UnionType else [annotation]
    if any(choice not in _KINDS or isinstance(value, _KINDS[choice][0]) for choice in choices):
        return ""
    return either([_KINDS[choice][1] for choice in choices])


def _shown(value: Any) -> str:
    return reprlib.repr(value) if isinstance(value, str | int | float | None) else f"of type {type(value).__name__}"
