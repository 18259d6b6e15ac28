"""What a field of a settings class knows about itself."""

from collections.abc import Mapping
from typing import Any

import attrs
from attrs import frozen

from socore._config.kinds import Text, ValueType, read_as


@frozen
class Setting:
    group: str
    default: Any
    kind: ValueType
    doc: str
    secret: bool = False
    short: str | None = None
    """A one-dash flag."""
    variable: str | None = None
    """An environment variable besides the one that is derived from the name."""
    unset_by: tuple[str, ...] = ()
    """Further values that stand for the default."""

    def read(self, value: Any, place: str) -> Any:
        return self.default if self._unset(value) else read_as(self.kind, value, place, secret=self.secret)

    def _unset(self, value: Any) -> bool:
        if isinstance(value, int | str) and str(value).strip() in self.unset_by:
            return True
        if self.default is None and isinstance(value, str):
            return value.lower() in (("",) if isinstance(self.kind, Text) else ("", "none", "null", "auto"))
        return value is None


def setting(group: str, default: Any, kind: ValueType, doc: str, **details: Any) -> Any:
    """Declare a field. None, from any source, stands for the default."""
    about = Setting(group, default, kind, doc, **details)

    def convert(value: Any, attribute: Any) -> Any:
        return about.read(value, attribute.name)

    return attrs.field(
        default=default,
        converter=attrs.Converter(convert, takes_field=True),
        repr=not about.secret,
        metadata={Setting: about},
    )


def settings_of(*classes: type) -> Mapping[str, Setting]:
    return {field.name: field.metadata[Setting] for cls in classes for field in attrs.fields(cls)}
