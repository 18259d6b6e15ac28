"""The input of a batch job, read a line at a time."""

import hashlib
import json
from collections.abc import Generator
from pathlib import Path
from typing import Any

from attrs import evolve, frozen

from socore._config.files import read_json_lines
from socore._errors import ConfigError


@frozen(kw_only=True)
class Line:
    """A request, or in `problem` the reason why the line is none."""

    number: int
    id: str
    """Derived from the line's text and its rank, so that a later run can tell whose result a row is."""
    custom_id: Any = None
    url: str = ""
    body: bytes = b""
    problem: str | None = None


def read_lines(path: Path, limit: int) -> Generator[Line, None, None]:
    for rank, (number, text, request, problem) in enumerate(read_json_lines(path, limit)):
        if len(text) > limit:
            request, problem = {}, f"is longer than --max-body-size ({limit} bytes)"
        else:
            text = text.strip()
        digest = hashlib.sha256(f"{rank} {text}".encode(errors="surrogateescape")).hexdigest()
        line = Line(number=number, id=f"batch_req_{digest[:32]}")
        custom_id = request.get("custom_id")
        if not isinstance(custom_id, str | int):
            yield evolve(line, problem=problem or "`custom_id` must be a string")
        elif problem := _problem(request):
            yield evolve(line, custom_id=custom_id, problem=problem)
        else:
            body = json.dumps(request["body"], ensure_ascii=False, separators=(",", ":"))
            # A lone surrogate goes back to the escape that it came as, for the service to judge.
            data = body.encode(errors="backslashreplace")
            yield evolve(line, custom_id=custom_id, url=request["url"], body=data)


def count_lines(path: Path, limit: int) -> int:
    if path.exists() and not path.is_file():
        raise ConfigError(f"{path} must be a regular file, since a job reads its input more than once.")
    if not (first := next(read_lines(path, limit), None)):
        raise ConfigError(f"{path} is empty.")
    if all(line.custom_id is None for line in read_lines(path, limit)):
        raise ConfigError(
            f"No line of {path} is a request. Line {first.number}: {first.problem}. "
            "The file must be JSON Lines in UTF-8, with one object on each line."
        )
    return sum(1 for _ in read_lines(path, limit))


def _problem(request: dict[str, Any]) -> str | None:
    if str(request.get("method", "POST")).upper() != "POST":
        return "`method` must be POST"
    if not isinstance(request.get("url"), str):
        return "`url` must be a route, such as /v1/chat/completions"
    if not isinstance(request.get("body"), dict):
        return "`body` must be an object"
    if request["body"].get("stream"):
        return "`body.stream` cannot be set in a batch"
    return None
