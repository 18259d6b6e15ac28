"""A plugin's options, checked against its `options_schema`."""

from collections.abc import Mapping
from typing import Any

from socore._config.kinds import from_text
from socore._config.suggest import nearest
from socore._errors import ConfigError
from socore._plugins.plugin import Plugin


def declared_options(plugin: Plugin) -> dict[str, Mapping[str, Any]]:
    properties = plugin.options_schema.get("properties", {})
    return {name: schema if isinstance(schema, Mapping) else {} for name, schema in properties.items()}


def read_options(plugin: Plugin, given: Mapping[str, Any]) -> dict[str, Any]:
    """Check `given`, and return it under the plugin's own spelling of each name, with the defaults."""
    declared = declared_options(plugin)
    options = {name: schema["default"] for name, schema in declared.items() if "default" in schema}
    names = {name.replace("-", "_"): name for name in declared}
    named = {}
    for key, value in given.items():
        name = names.get(key.replace("-", "_"))
        if name is None:
            raise ConfigError(
                f"The {plugin.kind} {plugin.name} has no option {key!r}. {nearest(key, declared)}"
            )
        named[name] = value
    return _validated(plugin, options, named) if named else options


def _validated(plugin: Plugin, defaults: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    import jsonschema_rs

    try:
        validator = jsonschema_rs.validator_for(dict(plugin.options_schema), offline=True)
    except ValueError as error:
        raise ConfigError(
            f"The options_schema of {plugin.name} is invalid: {str(error).splitlines()[0]}"
        ) from None
    options = defaults | given
    # Flags and YAML bring text. It stays text where the schema takes that, and is read as JSON elsewhere.
    for name in {error.instance_path[0] for error in validator.iter_errors(options) if error.instance_path}:
        options[str(name)] = from_text(options[str(name)], yes_and_no=True)
    for problem in validator.iter_errors(options):
        place = ".".join(map(str, [plugin.name, *problem.instance_path]))
        raise ConfigError(f"Invalid {plugin.kind} option {place}: {problem.message}.")
    return options
