"""Other spellings of settings, as vLLM launch scripts have them."""

from typing import Any

from attrs import frozen

from socore._config.kinds import Boolean, Text, ValueType
from socore._config.suggest import nearest
from socore._errors import ConfigError

SECTION = "structured_outputs_config"

_BACKEND_OPTIONS = {
    "no-fallback": "disable_fallback",
    "disable-any-whitespace": "disable_any_whitespace",
    "no-additional-properties": "disable_additional_properties",
}


@frozen
class Alias:
    """A top-level name for the structured-output settings, or for one of them."""

    key: str | None
    kind: ValueType
    deprecated: bool = False
    note: str = ""

    def translate(self, value: Any) -> Any:
        """Return what the structured-output settings would be given instead."""
        if self.key is None:
            return value
        if self.key == "backend" and isinstance(value, str):
            return parse_backend_spec(value)
        return {self.key: value}


ALIASES = {
    "structured_output_config": Alias(None, Text("JSON")),
    "reasoning_parser": Alias("reasoning_parser", Text("NAME")),
    "guided_decoding_backend": Alias(
        "backend",
        Text("NAME[:OPT,OPT]"),
        deprecated=True,
        note="The options are " + ", ".join(f"`{option}`" for option in _BACKEND_OPTIONS) + ".",
    ),
    **{f"guided_decoding_{key}": Alias(key, Boolean(), deprecated=True) for key in _BACKEND_OPTIONS.values()},
}


def parse_backend_spec(spec: str) -> dict[str, Any]:
    """Turn `NAME[:opt,opt]` into keys of StructuredOutputsConfig."""
    name, _, options = spec.partition(":")
    if not name.strip():
        raise ConfigError(f"{spec!r} names no backend. Write NAME or NAME:opt,opt.")
    settings: dict[str, Any] = {"backend": name.strip()}
    for option in filter(None, map(str.strip, options.split(","))):
        key = _BACKEND_OPTIONS.get(option.replace("_", "-"))
        if key is None:
            raise ConfigError(f"Unknown backend option {option!r}. {nearest(option, _BACKEND_OPTIONS)}")
        settings[key] = True
    return settings
