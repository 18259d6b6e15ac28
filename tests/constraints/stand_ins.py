"""Backends with the gaps and faults that real ones show only on awkward input. Workers import this module."""

import ctypes
import os
import time
from pathlib import Path

from attrs import frozen

import socore_guidance as guidance
from socore._plugins.subschemas import subschemas
from socore.backend import (
    CompiledGrammar,
    Description,
    JsonSchema,
    Matcher,
    Regex,
    Unsupported,
    Vocabulary,
    hookimpl,
)


def bytes_of(text):
    return list(text.encode())


BYTES = Vocabulary((*(bytes([n]) for n in range(256)), b"<end>"), frozenset({256}), (256,), bytes_of)
_OPTIONS = {name: one["default"] for name, one in guidance.options_schema()["properties"].items()}


class Panic(BaseException):
    """Like a Rust library's, it is not an Exception."""


class Dead(CompiledGrammar, Matcher):
    def __init__(self, raises):
        self.raises = raises

    def matcher(self):
        return self

    def fill_mask(self, row):
        if self.raises:
            raise RuntimeError("no mask today")
        row[:] = 0

    def accept(self, token):
        return False


class Dictating(Dead):
    def fill_mask(self, row):
        row[:] = -1

    def accept(self, token):
        return True

    def forced_tokens(self):
        time.sleep(600)


@frozen
class StandIn:
    """llguidance under another name. A regex that begins with one of its `faults` sets that off."""

    priority: int = 0
    lacks: tuple[str, ...] = ()
    faults: tuple[str, ...] = ()
    abilities: tuple[str, ...] = ("json_schema", "regex", "choice", "rollback")
    always: str | None = None
    diary: Path | None = None
    """Each compile appends its process id and its regex."""

    @hookimpl
    def describe(self):
        return Description(priority=self.priority, abilities=self.abilities)

    @hookimpl
    def validate_grammar(self, constraint):
        found = list(guidance.validate_grammar(constraint, _OPTIONS))
        if isinstance(constraint, JsonSchema):
            for pointer, schema in subschemas(constraint.schema):
                found += [Unsupported(one, f"{pointer}/{one}") for one in self.lacks if one in schema]
        return found

    @hookimpl
    def compile(self, constraint, vocabulary):
        pattern = constraint.pattern if isinstance(constraint, Regex) else ""
        if self.diary:
            with self.diary.open("a") as diary:
                print(os.getpid(), pattern, file=diary)
        fault = next((one for one in self.faults if pattern.startswith(one)), self.always)
        return _commit(fault) or guidance.compile(constraint, vocabulary, _OPTIONS)


@frozen
class Serialising(StandIn):
    @hookimpl
    def compile(self, constraint, vocabulary):
        grammar = StandIn.compile(self, constraint, vocabulary)
        grammar.serialize = constraint.pattern.encode if isinstance(constraint, Regex) else lambda: None
        return grammar

    @hookimpl
    def deserialize(self, data, vocabulary):
        return guidance.compile(Regex(data.decode()), vocabulary, _OPTIONS)


def _commit(fault):
    match fault:
        case "crash":
            ctypes.string_at(0)
        case "hang":
            ctypes.PyDLL(None).sleep(600)  # holds the GIL, as a library does
        case "delay":
            time.sleep(0.3)
        case "hog":
            hoard = b"x" * (400 << 20)
            time.sleep(len(hoard))
        case "raise":
            raise ValueError("out of ideas")
        case "panic":
            raise Panic("index out of bounds")
        case "dictate":
            return Dictating(raises=False)
        case "empty" | "error":
            return Dead(raises=fault == "error")
    return None


def compiles(diary, pattern):
    """The processes that have compiled this regex, in order."""
    lines = diary.read_text().splitlines() if diary.exists() else []
    return [int(pid) for pid, _, one in (line.partition(" ") for line in lines) if one == pattern]
