"""Anthropic's Messages API, as a translation onto chat completions.

The routes are the interface. The modules of this package may change in any release.
"""

from collections.abc import Sequence

from socore import Description, Route, hookimpl


@hookimpl
def describe() -> Description:
    return Description(summary="Serve Anthropic's Messages API")


@hookimpl
def routes() -> Sequence[Route]:
    from socore_anthropic.errors import error_body
    from socore_anthropic.handlers import count_tokens, create_message

    return [
        Route(
            method="POST",
            path=path,
            handler=handler,
            key_header="x-api-key",
            id_header="request-id",
            error_body=error_body,
        )
        for path, handler in (("/v1/messages", create_message), ("/v1/messages/count_tokens", count_tokens))
    ]
