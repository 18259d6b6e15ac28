"""The input of a batch job, read a line at a time."""

import hashlib
import json
import re
from collections.abc import Generator
from pathlib import Path
from typing import Any, TextIO

from attrs import evolve, frozen

from socore._errors import ConfigError

_ARRAY = re.compile(r"\[\s*(\{|\]|$)")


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
    for rank, (number, text) in enumerate(_texts(path, limit)):
        digest = hashlib.sha256(f"{rank} {text}".encode(errors="surrogateescape")).hexdigest()
        line = Line(number=number, id=f"batch_req_{digest[:32]}")
        if len(text) > limit:
            yield evolve(line, problem=f"longer than --max-body-size ({limit} bytes)")
        else:
            yield _parse(line, text)


def count_lines(path: Path, limit: int) -> int:
    if path.exists() and not path.is_file():
        raise ConfigError(f"{path} must be a regular file, since a job reads its input more than once.")
    count, first, found = 0, None, False
    for number, text in _texts(path, limit):
        if not count and _ARRAY.match(text):  # Its last item alone, with no comma, would pass for a request.
            raise ConfigError(
                f"{path} is a JSON array. It must be JSON Lines, with one request on each line, "
                "as `jq -c '.[]'` writes."
            )
        count += 1
        if not found:
            line = _parse(Line(number=number, id=""), text)
            first, found = first or line, len(text) > limit or line.custom_id is not None
    if first is None:
        raise ConfigError(f"{path} is empty.")
    if not found:
        raise ConfigError(
            f"No line of {path} is a request. Line {first.number}: {first.problem}. "
            "The file must be JSON Lines in UTF-8, with one object on each line."
        )
    return count


def _texts(path: Path, limit: int) -> Generator[tuple[int, str], None, None]:
    """Yield the number and the text of each line that is not blank. A long one is cut just past `limit`."""
    try:
        with path.open("rb") as raw:  # UTF-16 is what `>` writes in Windows PowerShell.
            encoding = json.detect_encoding(raw.read(4))
        # A byte that is not UTF-8 must cost its own line alone, so it is carried along until `_parse`.
        with path.open(encoding=encoding, errors="surrogateescape") as file:
            for number, text in enumerate(iter(lambda: file.readline(limit + 1), ""), 1):
                if len(text.rstrip("\n")) > limit:
                    _skip_line(file)
                    yield number, text
                elif text.strip():
                    yield number, text.strip()
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeError:
        raise ConfigError(
            f"{path} begins as {encoding.upper()}, but is cut short or damaged. Save it as UTF-8."
        ) from None


def _skip_line(file: TextIO) -> None:
    while (rest := file.readline(2**16)) and not rest.endswith("\n"):
        pass


def _parse(line: Line, text: str) -> Line:
    try:
        request = json.loads(text.encode())
        if not isinstance(request, dict):
            return evolve(line, problem="not a JSON object")
        body = json.dumps(request.get("body"), ensure_ascii=False, separators=(",", ":"))
    except UnicodeError:
        return evolve(line, problem="not UTF-8")
    except json.JSONDecodeError as error:
        return evolve(line, problem=f"not valid JSON: {error.msg} at column {error.colno}")
    except (RecursionError, ValueError):
        return evolve(line, problem="nested too deeply, or has a number that is too long")
    custom_id = request.get("custom_id")
    if not isinstance(custom_id, str | int):
        return evolve(line, problem="`custom_id` must be a string")
    if problem := _problem(request):
        return evolve(line, custom_id=custom_id, problem=problem)
    # A lone surrogate goes back to the escape that it came as, for the service to judge.
    return evolve(line, custom_id=custom_id, url=request["url"], body=body.encode(errors="backslashreplace"))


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
