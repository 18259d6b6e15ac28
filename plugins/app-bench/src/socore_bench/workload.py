"""The rows of a workload, and the judging of their answers."""

import json
from collections.abc import Sequence
from typing import Any

import jsonschema_rs
from attrs import frozen

from socore import ConfigError
from socore.app import JsonLine, read_json_lines
from socore_bench.client import Answer
from socore_bench.scoring import Tally, exactly, is_accepted, loosely, tally_fields

_PASSED_ON = ("messages", "tools", "tool_choice", "parallel_tool_calls", "max_tokens")


@frozen
class Verdict:
    valid: bool
    exact: Tally
    tally: Tally


@frozen
class Row:
    place: str
    body: dict[str, Any]
    expected: Any
    """The right record, or None. A call's record is `{"name": ..., "arguments": ...}`."""
    accepted: dict[str, Any] | None
    """The one right call, with the acceptable values of each argument."""
    schema: Any
    """A validator, as each of `tools` is. None for free text."""
    tools: dict[str, Any]

    def judge(self, answer: Answer) -> Verdict:
        """An invalid answer has nothing right."""
        try:
            record, valid = self._record(answer), True
        except ValueError:
            record, valid = None, False
        if self.accepted is not None:
            right = (
                valid
                and len(answer.calls) == 1
                and record["name"] == self.accepted["name"]
                and is_accepted(record["arguments"], self.accepted["arguments"])
            )
            tally = Tally(int(right), 1, 1)
        else:
            tally = tally_fields(record, self.expected, loosely)
        return Verdict(valid, tally_fields(record, self.expected, exactly), tally)

    def _record(self, answer: Answer) -> Any:
        """Raise ValueError unless the answer is one that the caller could use."""
        if answer.error:
            raise ValueError(answer.error)
        if answer.calls:
            records = [
                {"name": name, "arguments": _parse(arguments, self.tools.get(name), answer)}
                for name, arguments in answer.calls
            ]
            return records[0]
        if self.accepted or (self.tools and self.body.get("tool_choice") not in (None, "auto", "none")):
            raise ValueError("a call was required")
        if self.schema is not None:
            return _parse(answer.text, self.schema, answer)
        if not answer.text:
            raise ValueError("the answer is empty")
        return answer.text


def _parse(text: str, validator: Any, answer: Answer) -> Any:
    value = json.loads(text)
    if (
        answer.finish_reason not in ("stop", "tool_calls")
        or validator is None
        or not validator.is_valid(value)
    ):
        raise ValueError("the answer is unfinished or does not fit")
    return value


def read_rows(path: str) -> list[Row]:
    return [_row(f"{path}, line {line.number}", line) for line in read_json_lines(path)]


def _row(place: str, line: JsonLine) -> Row:
    if line.problem:
        raise ConfigError(f"{place} {line.problem}.")
    data = line.value
    if not isinstance(data.get("messages"), list):
        raise ConfigError(f"{place}: expected an object with a list of `messages`.")
    body = {key: data[key] for key in _PASSED_ON if data.get(key) is not None}
    schema = data.get("schema")
    if schema is not None:
        body["response_format"] = _response_format(schema)
    try:
        functions = {
            one["function"]["name"]: one["function"].get("parameters") for one in body.get("tools", ())
        }
    except (KeyError, TypeError):
        raise ConfigError(f"{place}: each of `tools` needs a `function` with a `name`.") from None
    match accepted := data.get("accepted"):
        case None | {"name": str(), "arguments": dict()}:
            pass
        case _:
            raise ConfigError(f"{place}: `accepted` needs a `name` and an object of `arguments`.")
    return Row(
        place,
        body,
        expected=data.get("expected"),
        accepted=accepted,
        schema=None if schema is None else _validator(schema, place),
        tools={name: _validator(parameters or {}, place) for name, parameters in functions.items()},
    )


def _validator(schema: Any, place: str) -> Any:
    """The plain library and not the server's own checks, so that every server has the same judge."""
    try:
        return jsonschema_rs.validator_for(schema, offline=True)
    except ValueError as error:
        raise ConfigError(f"{place}: invalid schema: {str(error).splitlines()[0]}") from None


def _response_format(schema: Any) -> dict[str, Any]:
    return {"type": "json_schema", "json_schema": {"name": "record", "strict": True, "schema": schema}}


def warm_up_request(rows: Sequence[Row]) -> dict[str, Any]:
    """Return a request that shares no prompt or schema with the rows, constrained if any of them is."""
    body: dict[str, Any] = {"messages": [{"role": "user", "content": "Is water wet?"}], "max_tokens": 16}
    if any(row.schema is not None or row.tools for row in rows):
        properties = {"is_wet": {"type": "boolean"}}
        body["response_format"] = _response_format(
            {
                "type": "object",
                "properties": properties,
                "required": ["is_wet"],
                "additionalProperties": False,
            }
        )
    return body
