"""Keeps backslashes that the model copies, as in `C:\\temp\\new`, from being read as escapes."""

import re
from functools import cached_property

from socore._constraints.decoding.json_place import JsonPlace
from socore._constraints.decoding.scanner import State
from socore._engine.reply.actions import EXACT, Actions
from socore._engine.reply.policies.policy import Policy

_ESCAPE = re.compile(rb"\\.")
_CONTEXT = 8
_WORD = re.compile(r"\S*")
_NOT_JSON = re.compile(r"""(?<![A-Za-z])[A-Za-z]:\\|(?<!\\)\\(?:\\\\)*[^"\\/nrtu]""")
"""A drive, or an escape that JSON lacks or that nobody means."""


class Escapes(Policy):
    def on_token(self, before: JsonPlace | None) -> Actions[None]:
        reply = self.reply
        if not (before and before.cursor.state == State.IN_VALUE and self._has_backslashes):
            return
        text, now = reply.text, reply.guide.json_place()
        closed = [leaf.end for leaf in reply.finished_since(before)] or [now.cursor.position if now else 0]
        for escape in _ESCAPE.finditer(text, before.cursor.position, closed[0]):
            at = escape.start()
            lead = text[max(before.cursor.opened + 1, at - _CONTEXT) : at].replace(b"\\\\", b"\\")
            literal = text[:at] + b"\\" + text[at:]
            if escape[0][1:] in b"bfnrt" and self._is_literal(lead + escape[0]) and reply.can_write(literal):
                yield reply.rewrite(literal, EXACT)
                return

    @cached_property
    def _has_backslashes(self) -> bool:
        return "\\" in self.reply.job.prompt_text.text

    def _is_literal(self, written: bytes) -> bool:
        """Whether the prompt has these very characters, in a word that is no part of a JSON string."""
        prompt = self.reply.job.prompt_text.text
        if (at := prompt.find(needle := written.decode(errors="ignore"))) < 0:
            return False
        line = prompt[prompt.rfind("\n", 0, at) + 1 : at + len(needle)]
        rest = _WORD.match(prompt, at + len(needle))
        return line.count('"') % 2 == 0 or bool(
            _NOT_JSON.search(line.rpartition('"')[2] + (rest[0] if rest else ""))
        )
