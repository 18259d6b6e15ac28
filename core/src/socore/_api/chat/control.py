"""Keeps the text of control tokens in a request from becoming those tokens in the prompt.

A template mixes its own control tokens with the request's strings. So the request's strings are marked
before rendering, wherever a control token could begin or go on, and the marks say afterwards who wrote what.
"""

import re
import secrets
import string
from bisect import bisect_right
from collections.abc import Collection, Iterator
from itertools import accumulate
from typing import Any

from tokenizers import Tokenizer

from socore._plugins.vocabulary import Vocabulary

# Digits come through `tojson`, `repr` and changes of case as they are. They never leave this process.
_MARK = str(10**29 + secrets.randbelow(10**29))


class ControlTokens:
    """The special tokens, and the other added tokens that `template` writes, except for `harmless` ones."""

    def __init__(
        self, tokenizer: Tokenizer, vocabulary: Vocabulary, template: str, harmless: Collection[str]
    ) -> None:
        self._tokenizer = tokenizer
        self._encode_text = vocabulary.encode
        self._texts = {
            id_: token.content
            for id_, token in tokenizer.get_added_tokens_decoder().items()
            if token.special
            or (token.content.strip() and token.content in template and token.content not in harmless)
        }
        # A lone opening bracket is marked too, since a template that cuts or joins strings could complete
        # it. Other whole tags are not, since templates look for them in the text.
        openers = {text[0] for text in self._texts.values()} & set("<[")
        starts = [rf"{re.escape(opener)}(?!/?\w{{1,40}}>)" for opener in openers]
        self._start = re.compile("|".join([*starts, *map(re.escape, self._texts.values())]) or "(?!)")
        names = {name for text in self._texts.values() for name in _completions(text, template)}
        self._name = re.compile(rf"\s*(?=(?:{'|'.join(map(re.escape, names)) or '(?!)'})(?!\w)).")

    def mark(self, value: Any) -> Any:
        """Return a JSON value with every string marked, keys included."""
        match value:
            case str():
                value = self._start.sub(lambda found: found[0][0] + _MARK + found[0][1:], value)
                name = self._name.match(value)
                return name[0] + _MARK + value[name.end() :] if name else value
            case dict():
                return {self.mark(key): self.mark(item) for key, item in value.items()}
            case list():
                return [self.mark(item) for item in value]
        return value

    def encode(self, marked: str) -> list[int]:
        """Tokenise a rendered prompt. It differs from the tokenizer's own result only around forgeries."""
        pieces = marked.split(_MARK)
        text = "".join(pieces)
        marks = list(accumulate(map(len, pieces[:-1])))
        # Unlike `encode`, `encode_batch` lets other threads run.
        [encoding] = self._tokenizer.encode_batch([text], add_special_tokens=False)
        ids: list[int] = encoding.ids
        prompt: list[int] = []
        next_token = next_char = 0
        forged = False
        for index in [index for index, id_ in enumerate(ids) if id_ in self._texts]:
            start, end = encoding.token_to_chars(index) or (0, 0)
            marked_within = bisect_right(marks, start) < bisect_right(marks, end)
            # Where the text differs, the tokenizer's normaliser made the token out of look-alikes.
            if marked_within or self._texts[ids[index]] not in text[start:end]:
                forged = True
                continue
            prompt += self._encode_plain(text[next_char:start]) if forged else ids[next_token:index]
            prompt.append(ids[index])
            next_token, next_char, forged = index + 1, end, False
        return prompt + (self._encode_plain(text[next_char:]) if forged else ids[next_token:])

    def _encode_plain(self, text: str) -> list[int]:
        ids = []
        for id_ in self._encode_text(text):
            if id_ in self._texts:
                ids += [part for character in self._texts[id_] for part in self._encode_text(character)]
            else:
                ids.append(id_)
        return ids


def _completions(token: str, template: str) -> Iterator[str]:
    """The words that would make `token` out of a start that `template` writes, as in `<{{ key }}>`."""
    for length in range(1, len(token)):
        start, rest = token[:length], token[length:].rstrip(string.punctuation)
        if start not in template:
            return
        if rest and re.search(rf"""{re.escape(start)}(?:['"]|\s*\{{[{{%#])""", template):
            yield rest


def unmark(text: str) -> str:
    return text.replace(_MARK, "")
