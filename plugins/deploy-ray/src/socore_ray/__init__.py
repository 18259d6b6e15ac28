"""Replicas of core under Ray Serve, which places, routes to, scales and restarts them."""

import os
from collections.abc import Mapping
from typing import Any

from ray import serve

from socore import ConfigError, EngineArgs, FrontendArgs, split_settings
from socore_ray._replica import Replica

__all__ = ["build_app", "run"]

_PROXY_SETTINGS = ("host", "port", "ssl_keyfile", "ssl_certfile")

_SPARE_PLACES = 16
"""Requests let in past a replica's own limit, so that it can refuse them and still answer `/health`."""


def build_app(settings: Mapping[str, Any]) -> serve.Application:
    """The `import_path` of a Serve config file. Its `args` are the keys of `core serve --config`."""
    engine_args, frontend_args = split_settings(settings, os.environ)
    for name in _PROXY_SETTINGS:
        if getattr(frontend_args, name) != getattr(FrontendArgs(), name):
            raise ConfigError(f"Ray's proxy does the listening: set `{name}` under `http_options`.")
    return _application(engine_args, frontend_args, {})


def run(engine_args: EngineArgs, frontend_args: FrontendArgs | None = None, **options: Any) -> None:
    """Start Serve at the address in `frontend_args`, and return when the replicas are up.

    `options` are those of `serve.deployment`, such as `num_replicas` and `ray_actor_options`.
    """
    frontend_args = frontend_args or FrontendArgs()
    serve.start(http_options={name: getattr(frontend_args, name) for name in _PROXY_SETTINGS})
    serve.run(_application(engine_args, frontend_args, options), name="core")


def _application(
    engine_args: EngineArgs, frontend_args: FrontendArgs, options: Mapping[str, Any]
) -> serve.Application:
    defaults: dict[str, Any] = {
        "name": "core",
        # Ray's default of 5 would starve the batch.
        "max_ongoing_requests": engine_args.max_num_seqs + frontend_args.max_queued_requests + _SPARE_PLACES,
        "graceful_shutdown_timeout_s": frontend_args.shutdown_timeout,
    }
    deployment = serve.deployment(**defaults | dict(options))(serve.ingress()(Replica))
    application: serve.Application = deployment.bind(engine_args, frontend_args)
    return application
