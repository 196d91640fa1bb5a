"""A part is one option of a config group, such as optimizer=adam: a frozen dataclass whose fields are its keys."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cache, cached_property
from typing import Any, ClassVar, Self

from pipeline.support.errors import GdsweepError
from pipeline.support.kinds import Kind, ListOf, Or
from pipeline.support.plugin import Plugin

Settings = Mapping[str, Any]  # flat, under the names typed on the command line

AUTO = "auto"  # stands in a key until jobs/automatic puts a value in its place


@dataclass(frozen=True)
class Key:
    """What a key means and takes. Its default is in conf/."""

    kind: Kind
    meaning: str
    applies: Callable[[Any], bool] | None = None  # given the part, where that depends on its other keys
    needs: str = ""  # what `applies` asks for, in words
    automatic: Callable[..., Any] | None = None  # given the part and its problem's facts: the part with this key set
    in_job_id: bool = True  # false where it only says how data is read, since the data's digest stands for it
    same_in_batch: bool = False  # true for a number that shapes the work, so that runs must agree on it

    @property
    def bare_kind(self) -> Kind:
        kind = self.kind
        while isinstance(kind, Or):
            kind = kind.kind
        return kind

    def is_open(self, value: Any) -> bool:
        """Whether the value is one such as auto or 1.9/L, which only its problem turns into a number."""
        return self.automatic is not None and isinstance(value, str)

    def checked(self, name: str, value: Any) -> Any:
        """The value in canonical form."""
        try:
            return self.kind(value)
        except (ValueError, TypeError, OverflowError):
            found = "it is not set." if value is None else f"got {value!r:.80}."
            if isinstance(value, list) and not isinstance(self.bare_kind, ListOf):
                found += " A sweep's values go without brackets: a,b."
            raise GdsweepError(f"{name} must be {self.kind.wants}; {found}") from None


def key(kind: Kind, meaning: str, **facts: Any) -> Any:
    """Declares a field of a part to be a key. It holds None where it is null or does not apply."""
    return field(default=None, metadata={"key": Key(kind, meaning, **facts)})


@dataclass(frozen=True)
class Part:
    group: ClassVar[str]
    packages: ClassVar[tuple[str, ...]] = ()  # besides ours, those whose versions decide its results

    name: str = ""
    plugin: Plugin | None = None  # the user's code, where the part is theirs

    @classmethod
    @cache
    def declared_keys(cls) -> dict[str, Key]:
        """Its keys, by the names of their fields."""
        return {one.name: one.metadata["key"] for one in fields(cls) if "key" in one.metadata}

    @classmethod
    def full_name(cls, field_name: str) -> str:
        """A key's name as it is typed on the command line."""
        return f"{cls.group}.{field_name}" if cls.group else field_name

    @classmethod
    def of(cls, name: str, values: Settings, plugin: Plugin | None = None) -> Self:
        """The part with its keys taken from a job's values, and checked."""

        def checked(field_name: str, spec: Key) -> Any:
            return spec.checked(full_name := cls.full_name(field_name), values.get(full_name))

        keys = cls.declared_keys().items()
        part = cls(name, plugin, **{one: checked(one, spec) for one, spec in keys if not spec.applies})
        dependent = {one: checked(one, spec) for one, spec in keys if spec.applies and spec.applies(part)}
        return replace(part, **dependent) if dependent else part

    @cached_property
    def settings(self) -> Settings:
        """Its keys that are set, a plug-in's own too."""
        values = {name: value for name in self.declared_keys() if (value := getattr(self, name)) is not None}
        if self.plugin:
            values = {"_target_": self.plugin.target, **self.plugin.arguments, **values}
        return {self.full_name(name): value for name, value in values.items()}

    @property
    def code(self) -> Plugin:
        """The plug-in of a part that has one."""
        assert self.plugin is not None
        return self.plugin

    def __getstate__(self) -> dict[str, Any]:
        """Workers get the fields alone. What is cached may hold a user's objects, which cannot be pickled."""
        return {one.name: getattr(self, one.name) for one in fields(self)}
