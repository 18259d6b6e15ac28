"""What earlier replies under one constraint have shown."""

import math
import os
import weakref
from collections import deque
from collections.abc import Hashable

from cachetools import LRUCache

from socore._engine.messages import Job

Rates = dict[str, tuple[float, float]]
"""For each kind of guess, the tokens that were accepted and tried."""

_CONSTRAINTS, _REPLIES, _REPLY_BYTES = 256, 12, 2048
"""So all of them together hold at most 6 MiB of text."""
_CONTEXTS = (24, 12)
_LENGTH = 48
_SHARES = {"always": 0.8, "usual": 0.55}


class Precedents:
    def __init__(self, rates: Rates | None = None) -> None:
        self.rates = dict(rates or {})
        self._replies: deque[bytes] = deque(maxlen=_REPLIES)

    def add(self, reply: bytes) -> None:
        self._replies.append(b"\0" + reply[:_REPLY_BYTES])

    def continuation(self, written: bytes) -> tuple[bytes, str] | None:
        """How most replies went on that had the end of `written`, and the kind of that guess."""
        for length in _CONTEXTS if len(self._replies) > 1 else ():
            context = (b"\0" + written[-length:])[-length:]
            ends = ((reply, reply.find(context) + len(context)) for reply in self._replies)
            found = sorted(reply[end : end + _LENGTH] for reply, end in ends if end >= len(context))
            for kind, share in _SHARES.items():
                # Sorted, the texts that begin alike are neighbours. This reply counts as one that may differ.
                count = max(math.ceil(share * (len(found) + 1)), 2)
                spans = zip(found, found[count - 1 :], strict=False)
                if common := max(map(os.path.commonprefix, spans), key=len, default=b""):
                    return common, kind
        return None


class Archive:
    """Precedents are shared just as cached prefixes are: never across a `cache_salt` or an adapter."""

    def __init__(self, *, enabled: bool) -> None:
        self._kept: LRUCache[Hashable, Precedents] | None = LRUCache(_CONSTRAINTS) if enabled else None

    def precedents(self, job: Job) -> Precedents:
        if self._kept is None or job.constraint is None:
            return Precedents()
        # A new constraint starts from the rates of the one before it.
        latest = self._kept.get(job.cache_key)
        own = (weakref.ref(job.constraint), job.cache_key)
        found = self._kept.setdefault(own, Precedents(latest.rates if latest else None))
        self._kept[job.cache_key] = found
        return found
