"""Take the order of keys out of a backend's grammar, for the core to enforce.

A grammar cannot remember which keys were written, short of one rule for each subset. So the backend is given
the keys as `patternProperties`, which may come in any order and any number of times, and no `required`.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from itertools import accumulate
from typing import Any

from attrs import frozen

from socore._config.settings import KeyOrder
from socore._constraints.analysis import regex
from socore._constraints.analysis.schema.alternatives import Table, tabulate
from socore._constraints.analysis.schema.forms import Form, Place, Rendering
from socore._constraints.analysis.schema.lowering import Objections
from socore._constraints.analysis.schema.notes import Note
from socore._plugins.matcher import Unsupported
from socore._regex.printer import anchored
from socore._regex.tree import Alt, literal

MAX_PATTERNS = 208
"""Of one object, unless the caller insists. llguidance proves them disjoint in cubic time, so the cubes of
all the objects in a schema are added up."""
_COMPARED_DEPTH = 3
"""How far down two subschemas are compared, to let their keys share a pattern."""


@frozen(eq=False)
class Unordered:
    schema: dict[str, Any]
    """What the backend is to compile."""
    freed: Mapping[Form, KeyOrder]
    kept: tuple[Note, ...]
    """The objects that keep the schema's order against the caller's wish, and why."""
    _written: Rendering

    def table(self) -> tuple[Table, int]:
        """Return what the key rules follow: the table of the schema that was freed, and its root's row."""
        return tabulate(self._written.root, self._written.alternatives, self.freed)


def unorder(
    written: Rendering, order: KeyOrder, unsupported: Objections, *, recursion: bool, obstacle: str
) -> Unordered:
    """Free each object that `order` calls for, unless the backend objects or there is an `obstacle`.

    Without `recursion` the backend may cut a recursive schema short, and with it a required key.
    """
    forms = {form: place for place in written.places for form in written.alternatives(place)}
    endless = set() if recursion else _recursive(written)
    reasons = {
        form: obstacle or _obstacle(form, endless) for form in forms if _needs_freedom(form, written, order)
    }
    freed = {form: _as_patterns(form, written) for form, reason in reasons.items() if not reason}
    for form in _past_budget(freed) if order != "any" else ():
        reasons[form] = "so many different subschemas would take too long to compile in any order"
        del freed[form]
    rendering = written
    while freed:
        rendering = written.replacing({form: [free] for form, free in freed.items()})
        if not (findings := unsupported(rendering.schema)):
            break
        for form, finding in _blamed(findings, rendering, freed).items():
            reasons[form] = f"the backend cannot take them in any order ({finding.reason or finding.feature})"
            del freed[form]
        rendering = written
    kept = (_note(form, forms[form], reason) for form, reason in reasons.items() if reason)
    return Unordered(rendering.schema, dict.fromkeys(freed, order), tuple(dict.fromkeys(kept)), written)


def _listed(form: Form, written: Rendering) -> dict[str, Place]:
    """Return the listed keys that can have a value."""
    properties = form.keywords.get("properties", {})
    return {key: place for key, place in properties.items() if written.alternatives(place)}


def _needs_freedom(form: Form, written: Rendering, order: KeyOrder) -> bool:
    listed, keywords = _listed(form, written), form.keywords
    others = keywords.get("additionalProperties")
    is_open = "patternProperties" in keywords or others is None or bool(others.forms)
    if len(listed) + is_open < 2:
        return False
    return order == "any" or (order == "required" and len(listed) > len(keywords.get("required", ())))


def _obstacle(form: Form, endless: set[Place]) -> str:
    keys = form.keywords["properties"]
    if not endless.isdisjoint(form.places()):
        return "the backend limits recursion"
    if any("\x7f" in key for key in keys):  # Under a pattern, libraries disagree on whether to escape it.
        return "a key holds the control character DEL"
    patterns = map(anchored, form.keywords.get("patternProperties", ()))
    if any(regex.matches(pattern, key, search=True) for pattern in patterns for key in keys):
        return "a listed key matches one of the patterns"
    return ""


def _recursive(written: Rendering) -> set[Place]:
    """Return the places from which a cycle can be reached."""
    graph = {
        place: [child for form in written.alternatives(place) for child in form.places()]
        for place in written.places
    }
    sorter, endless = TopologicalSorter(graph), set(graph)
    with suppress(CycleError):
        sorter.prepare()
    while ready := sorter.get_ready():
        endless.difference_update(ready)
        sorter.done(*ready)
    return endless


def _as_patterns(form: Form, written: Rendering) -> Form:
    listed = _listed(form, written)
    groups: dict[Hashable, list[str]] = {}
    for key, place in listed.items():
        groups.setdefault(written.structure(place, _COMPARED_DEPTH), []).append(key)
    patterns = {Alt(tuple(map(literal, keys))): listed[keys[0]] for keys in groups.values()}
    absent = {key: place for key, place in form.keywords["properties"].items() if key not in listed}
    return form.changed(
        "properties",
        "required",
        patternProperties=patterns | form.keywords.get("patternProperties", {}),
        **({"properties": absent} if absent else {}),
    )


def _past_budget(freed: Mapping[Form, Form]) -> list[Form]:
    """Return the costliest objects, without which the rest are within `MAX_PATTERNS`."""
    costs = {form: len(free.keywords["patternProperties"]) ** 3 for form, free in freed.items()}
    forms = sorted(costs, key=costs.__getitem__)
    totals = accumulate(costs[form] for form in forms)
    return [form for form, total in zip(forms, totals, strict=True) if total > MAX_PATTERNS**3]


def _blamed(
    findings: Sequence[Unsupported], rendering: Rendering, freed: Mapping[Form, Form]
) -> dict[Form, Unsupported]:
    """Return the objects that the findings lie in, or all of them if none does."""
    originals = {free: form for form, free in freed.items()}
    located = ((rendering.locate(finding.pointer)[0], finding) for finding in findings)
    blamed = {originals[form]: finding for form, finding in located if form in originals}
    return blamed or dict.fromkeys(freed, findings[0])


def _note(form: Form, place: Place, reason: str) -> Note:
    pointers = (origin.node.place("properties")[1] for origin in form.shape.origins("properties"))
    return kept_in_order(min(pointers, default=place.pointer), reason)


def kept_in_order(pointer: str, reason: str) -> Note:
    return Note("key_order", pointer, "rewritten", f"keys keep the schema's order, as {reason}")
