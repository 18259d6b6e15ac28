"""One installed plugin: what it says of itself, and the way to call it alone."""

from collections.abc import Mapping
from typing import Any, Literal

import pluggy
from attrs import evolve, field, frozen

from socore._plugins.hooks import Description

PluginKind = Literal["backend", "platform", "formats", "app", "unknown"]


@frozen(kw_only=True, eq=False)
class Plugin:
    name: str
    distribution: str
    version: str
    kind: PluginKind = "unknown"
    status: Literal["ok", "unavailable", "failed"] = "ok"
    """`unavailable` is a sound plugin that cannot work on this machine; `failed` is a broken one."""
    reason: str | None = None
    description: Description = field(factory=Description)
    options_schema: Mapping[str, Any] = field(factory=dict, repr=False)
    hooks: Mapping[str, pluggy.HookCaller] = field(factory=dict, repr=False)
    """A caller that reaches this plugin alone, for each hook that it implements."""

    def implements(self, hook: str) -> bool:
        return hook in self.hooks

    def call(self, hook: str, **arguments: Any) -> Any:
        """Return this plugin's answer, or None if it does not implement the hook."""
        return self.hooks[hook](**arguments) if hook in self.hooks else None

    def checked(self, *, probe: bool) -> "Plugin":
        """Ask whether it can work here. With `probe` it may import torch and ask its device."""
        if self.status != "ok":
            return self
        try:
            reason = self.call("unavailable", probe=probe)
        except (Exception, SystemExit) as error:
            return self.failed(error)
        return evolve(self, status="unavailable", reason=str(reason)) if reason else self

    def failed(self, cause: BaseException | str) -> "Plugin":
        reason = cause if isinstance(cause, str) else f"{type(cause).__name__}: {cause}"
        return evolve(self, status="failed", reason=" ".join(reason.split()))
