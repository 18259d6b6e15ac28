"""Places in a grammar's text, for errors that quote the user's own rule."""

from attrs import frozen

_OPENING = '"[/'
_EXCERPT = 60
"""Characters quoted on either side of the place."""


@frozen
class Place:
    source: str
    offset: int
    rule: str = ""

    def error(self, problem: str) -> ValueError:
        """`problem` completes the sentence "The grammar has ..."."""
        return ValueError(self._describe(problem))

    def stray(self) -> ValueError:
        """Report a character at which no token begins."""
        character = self.source[self.offset]
        return self.error(f"an {'unclosed' if character in _OPENING else 'unexpected'} {character!r}")

    def extension(self, text: str) -> NotImplementedError:
        """Report syntax that is one library's own, and that only that library can read."""
        return NotImplementedError(self._describe(f"a library's own extension, {text[:40]!r},"))

    def _describe(self, problem: str) -> str:
        start = self.source.rfind("\n", 0, self.offset) + 1
        line, column = self.source.count("\n", 0, start) + 1, self.offset - start + 1
        excerpt = self.source[max(start, self.offset - _EXCERPT) : self.offset + _EXCERPT].partition("\n")[0]
        rule = f", in the rule {self.rule[:80]!r}" if self.rule else ""
        return f"The grammar has {problem} on line {line}, column {column}{rule}: {excerpt.strip()}"
