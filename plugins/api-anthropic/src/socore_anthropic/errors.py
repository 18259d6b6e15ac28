"""Errors in Anthropic's shape, which name the place in the client's own request."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NoReturn

from socore import CoreError, RequestError

_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    503: "overloaded_error",
}


def error_body(error: CoreError) -> dict[str, Any]:
    kind = _TYPES.get(error.status, "api_error" if error.status >= 500 else "invalid_request_error")
    message = error.message
    if error.code == "context_length_exceeded":
        message = f"prompt is too long: {message}"  # On these words, agents compact their history.
    elif error.param and f"`{error.param}" not in message:
        message = f"`{error.param}`: {message}"  # Clients of this API show the message alone.
    # On these words, agents drop the block from their history. Otherwise every later request has it too.
    if error.code == "unsupported_file":
        message = f"Could not process PDF: {message}"
    elif re.fullmatch(r"messages\[.*\.source(\.data|\.url|\.media_type)?", error.param or ""):
        message = f"Could not process image: {message}"
    details = {"code": error.code, "param": error.param, "pointer": error.pointer}
    given = {name: value for name, value in details.items() if value is not None}
    return {"type": "error", "error": {"type": kind, "message": message, **given}}


def refuse(param: str, problem: str, code: str | None = None) -> NoReturn:
    raise RequestError(f"`{param}` {problem}.", param=param, code=code)


@contextmanager
def relocated(places: Mapping[str, str]) -> Iterator[None]:
    """Rename the fields in an error. `places` maps paths in the chat request to those in the client's."""

    def rename(path: str) -> str:
        for end in reversed([step.start() for step in re.finditer(r"[.\[]|$", path)]):
            if path[:end] in places:
                return places[path[:end]] + path[end:]
        return path

    try:
        yield
    except CoreError as error:
        error.message = re.sub(r"`([\w.\[\]]{1,200})`", lambda found: f"`{rename(found[1])}`", error.message)
        error.param = error.param and rename(error.param)
        raise
