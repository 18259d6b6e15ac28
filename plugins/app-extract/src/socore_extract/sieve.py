"""Which of the answers about a long document's parts count."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from attrs import define, field

from socore_extract.doubts import Doubt
from socore_extract.evidence import Copies, Evidence
from socore_extract.rows import TableRow, Tables
from socore_extract.schema import as_pointer
from socore_extract.splitting import LINE, Span
from socore_extract.values import Value


class Answer(NamedTuple):
    span: Span
    value: Value


@define
class Sieve:
    """Takes out of the parts' answers what the parts do not have, and ties each record to its table's row."""

    _text: str
    _tables: Tables
    _copies: Copies
    _taken: dict[TableRow, list[Any]] = field(factory=dict)
    """The records that each row has given."""

    def sift_lists(self, answers: Sequence[Answer]) -> None:
        lists = [(answer, *each) for answer in answers for each in self._lists(answer.value)]
        # Tables go first, since a record from elsewhere needs more evidence once they have given any.
        for answer, items, written in sorted(lists, key=lambda each: not self._tables.rows_in(each[0].span)):
            items.content = list(self._records(items, written, answer.span))

    def count_taken(self, table: str) -> int:
        return sum(row.table == table for row in self._taken)

    def missed_rows(self) -> list[tuple[TableRow, bool]]:
        """Rows with no record in tables that gave some, and whether most of the rows beside each gave one."""
        kinds = {(row.table, row.figures) for row in self._taken}
        rows = [row for row in self._tables.rows if row.is_full and (row.table, row.figures) in kinds]
        sizes, given = Counter(row.table for row in rows), Counter(row.table for row in self._taken)
        missed = (row for row in rows if row not in self._taken and given[row.table] > 1)
        return [(row, 2 * given[row.table] >= sizes[row.table]) for row in missed]

    def sift_fields(self, answers: Sequence[Answer]) -> None:
        """Drop a value that its part lacks, unless the record needs one and no part has any."""
        fields = [
            (answer.span, *each) for answer in answers for each in self._fields(answer.value, self._root, ())
        ]
        evidence = {answer.span: self._evidence(answer.span) for answer in answers}
        found, absent = set(), []
        for span, parent, keys, written, is_required in fields:
            value = parent.content[keys[-1]]
            if self._copies.share_found(value, written, evidence[span]) == 0:
                absent.append((parent, keys, is_required))
            elif not value.is_empty:
                found.add(keys)
                value.place = self._line_of(value, written, span)
        for parent, keys, is_required in absent:
            if keys in found or not is_required:
                lost = json.dumps(parent.content.pop(keys[-1]).plain(), ensure_ascii=False)
                if keys not in found:
                    reason = f"left out: the value is not in the document (the model wrote {lost})"
                    parent.doubts.append(Doubt("left out", reason, as_pointer(keys[-1:])))

    def sort_lists(self, merged: Value) -> None:
        for items, _ in self._lists(merged):
            if all(item.place for item in items.content):
                items.content.sort(key=lambda item: item.place.start)

    @property
    def _root(self) -> Any:
        return self._copies.schema.root

    def _lists(self, value: Value, *written: Any) -> Iterator[tuple[Value, Any]]:
        """Yield each list that is in no other, with the schema of its items."""
        subschema = self._copies.schema.resolve(written[0] if written else self._root)
        if isinstance(value.content, dict):
            for key, member in value.members():
                yield from self._lists(member, self._copies.member(subschema, key))
        elif isinstance(value.content, list) and "prefixItems" not in subschema:
            yield value, subschema.get("items")

    def _fields(
        self, value: Value, written: Any, keys: tuple[str, ...]
    ) -> Iterator[tuple[Value, tuple[str, ...], Any, bool]]:
        """Yield each scalar that is in no list: its object, its keys, its schema, and if it is required."""
        required = self._copies.schema.resolve(written).get("required", ())
        for key, member in value.content.items() if isinstance(value.content, dict) else ():
            if isinstance(member.content, dict):
                yield from self._fields(member, self._copies.member(written, key), (*keys, key))
            elif not isinstance(member.content, list):
                yield value, (*keys, key), self._copies.member(written, key), key in required

    def _records(self, items: Value, written: Any, span: Span) -> Iterator[Value]:
        evidence = self._evidence(span)
        rows = {
            row: (self._evidence(row.span), self._evidence(self._tables.caption(row)))
            for row in self._tables.rows_in(span)
        }
        place = Span(span.start, span.start)
        for item in items.content:
            copied = [Value(each.content) for each in self._copies.within(item, written)]
            shares = {row: _share_in(copied, *each) for row, each in rows.items()}
            best = max([0.5, *shares.values()])
            if matches := [row for row in rows if shares[row] == best]:
                row = next((row for row in matches if row not in self._taken), None)
                if row is None and any(item.plain() in self._taken[each] for each in matches):
                    continue  # The model wrote one row twice.
                self._taken.setdefault(row or matches[0], []).append(item.plain())
                place = (row or matches[0]).span
            elif copied and not self._is_borne_out(item, written, copied, evidence):
                continue
            item.place = place
            yield item

    def _is_borne_out(self, item: Value, written: Any, copied: list[Value], evidence: Evidence) -> bool:
        share = self._copies.share_found(item, written, evidence) or 0
        return share == 1 and all(map(evidence.has, copied)) if self._taken else share >= 0.5

    def _evidence(self, span: Span) -> Evidence:
        return Evidence(self._text[slice(*span)])

    def _line_of(self, value: Value, written: Any, span: Span) -> Span | None:
        if value.source:
            return Span(value.source["start"], value.source["end"])
        lines = LINE.finditer(self._text, *span) if any(self._copies.within(value, written)) else ()
        return next((Span(*line.span()) for line in lines if Evidence(line[0]).has(value)), None)


def _share_in(values: list[Value], row: Evidence, caption: Evidence) -> float:
    """A value from the table's caption counts neither for a row nor against it."""
    own = [found for value in values if (found := row.has(value)) or not caption.has(value)]
    return sum(own) / len(own) if own else 0
