"""What one request may choose about its constraint, and how that meets the server's settings."""

from attrs import frozen

from socore._config import StructuredOutputsConfig
from socore._config.settings import KeyOrder
from socore._errors import ConfigError, ConstraintError, RequestError
from socore._plugins.registry import Registry


@frozen(kw_only=True)
class ConstraintOptions:
    """A request's own settings. None means the server's."""

    backend: str | None = None
    disable_fallback: bool | None = None
    disable_any_whitespace: bool | None = None
    disable_additional_properties: bool | None = None
    whitespace_pattern: str | None = None
    key_order: KeyOrder | None = None

    def param(self, option: str) -> str:
        """The field of the request in which an option was given."""
        return f"structured_outputs.{option}"


@frozen(kw_only=True)
class Policy:
    """Everything but the constraint itself that decides what a compile gives."""

    backends: tuple[str, ...]
    """The ones that may run, first choice first."""
    named: bool
    text_checks: bool
    close_objects: bool
    max_whitespace: int
    whitespace_pattern: str | None
    key_order: KeyOrder


def settle(options: ConstraintOptions, config: StructuredOutputsConfig, registry: Registry) -> Policy:
    """Lay a request's options over the server's, refusing what the request may not change."""
    if options.disable_fallback is False and config.disable_fallback:
        raise RequestError(
            "This server runs with disable_fallback, which a request cannot lift.",
            param=options.param("disable_fallback"),
        )
    if options.disable_any_whitespace and options.whitespace_pattern is not None:
        raise RequestError(
            "whitespace_pattern and disable_any_whitespace contradict each other: give only one.",
            param=options.param("whitespace_pattern"),
        )
    named = _named_backend(options, config, registry)
    backends = sorted((plugin.name for plugin in registry.backends()), key=lambda name: name != named)
    if not backends:
        raise ConstraintError(_no_backend(registry), code="structured_output_unsupported")
    pinned = config.disable_fallback or bool(options.disable_fallback)
    one_line = _either(options.disable_any_whitespace, config.disable_any_whitespace)
    return Policy(
        backends=tuple(backends[:1] if pinned else backends),
        named=named is not None,
        text_checks=_either(config.text_checks, not pinned),
        close_objects=_either(options.disable_additional_properties, config.disable_additional_properties),
        max_whitespace=0 if one_line and options.whitespace_pattern is None else config.max_whitespace,
        whitespace_pattern=options.whitespace_pattern,
        key_order=options.key_order or config.key_order,
    )


def _either(chosen: bool | None, default: bool) -> bool:
    return default if chosen is None else chosen


def _named_backend(
    options: ConstraintOptions, config: StructuredOutputsConfig, registry: Registry
) -> str | None:
    servers = None if config.backend == "auto" else registry.backend(config.backend).name
    if options.backend is None or options.backend == "auto":
        return servers
    try:
        requested = registry.backend(options.backend).name
    except ConfigError as error:
        raise RequestError(error.message, param=options.param("backend")) from None
    if servers not in (None, requested):
        raise RequestError(
            f"This server runs the backend {servers}, so a request cannot name {requested}. "
            "Only a server that runs `auto` lets requests choose.",
            param=options.param("backend"),
        )
    return requested


def _no_backend(registry: Registry) -> str:
    broken = [plugin for plugin in registry.plugins if plugin.kind in ("backend", "unknown")]
    return (
        "Structured output needs a grammar backend, and no usable one is installed. Install one beside the "
        "core, such as the package backend-guidance, and restart. `core plugins list` shows what was found."
        + "".join(f" {plugin.name} cannot be used: {plugin.reason}." for plugin in broken)
    )
