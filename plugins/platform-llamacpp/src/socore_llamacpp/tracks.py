"""Keeps libllama's sequences in step with the engine's block tables.

libllama addresses KV by sequence, and a `Batch` has only blocks. So the token of each slot is remembered,
and a sequence is known by its history. It goes on in its own track, shares the beginning of another, or has
that history computed again. A track can be dropped at any time, and only speed is lost.
"""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from statistics import mode
from typing import TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from socore_llamacpp.chunk import Chunk
from socore_llamacpp.library import Context, Run
from socore_llamacpp.track import Track

T = TypeVar("T")

_SNAPSHOT_EVERY = 32
"""Tokens. No rollback of a recurrent state has more than these to compute again, if it is a recent one."""
_RECENT_SNAPSHOTS = 2

_Pair: TypeAlias = tuple[Track, Chunk]
Logits: TypeAlias = list[NDArray[np.float32]]


class Tracks:
    def __init__(
        self, context: Context, *, count: int, idle: int, step: int, recurrent: bool, shares: bool
    ) -> None:
        """Beyond those of a step, `idle` tracks are kept. Every cell in use slows attention down.

        Unless the model `shares` the cells of a prefix, a track that branches from another copies it.
        """
        self._context = context
        self._tracks = [Track(id_) for id_ in range(count)]  # the longest unused first
        self._idle, self._step, self._recurrent, self._shares = idle, step, recurrent, shares

    def run(self, chunks: Sequence[Chunk]) -> Logits:
        """Compute the chunks, which have one adapter, and return their rows of logits."""
        tracks: list[Track | None] = []
        for chunk in chunks:
            own = (t for t in self._tracks[::-1] if t not in tracks and t.belongs_to(chunk))
            tracks.append(next((t for t in own if self._has_window(t, chunk, chunk.cut(chunk.start))), None))
        for index, chunk in enumerate(chunks):
            tracks[index] = tracks[index] or self._branch(chunk, tracks)
        pairs = [(track, chunk) for track, chunk in zip(tracks, chunks, strict=True) if track]
        for track, chunk in pairs:
            self._tracks.append(self._tracks.pop(self._tracks.index(track)))
            self._rewind(track, chunk)  # Before any is computed, which could take the cells of its window.
        logits: dict[Track, Logits] = {}
        if all(self._catch_up(track, chunk, tracks) for track, chunk in pairs) and all(
            self._decode(call, tracks, logits) for call in self._calls(pairs)
        ):
            return [row for track, _ in pairs for row in logits.get(track, ())]
        # Histories that the engine shares may be apart here, and then need not fit together. Each fits alone.
        if len(chunks) == 1:
            raise RuntimeError("libllama's cache has no room for one sequence.")
        return [row for chunk in chunks for row in self.run([chunk])]

    def drop_idle(self, busy: int) -> None:
        """Keep the `busy` tracks that ran last, and the idle ones before them."""
        for track in self._tracks[: max(len(self._tracks) - busy - self._idle, 0)]:
            self._clear(track)

    def _branch(self, chunk: Chunk, taken: Collection[Track | None]) -> Track:
        """Start a track from as much of the chunk's history as another has."""
        source = max(self._tracks, key=lambda track: self._reusable(track, chunk))
        length = self._reusable(source, chunk)
        track = next(
            each for each in self._tracks if each not in taken and (each is not source or not length)
        )
        self._clear(track)
        track.adapter = chunk.adapter
        if not length:
            return track
        if self._shares:
            self._context.share(source.id, track.id, chunk.position(length))
        elif not self._context.copy(source.id, track.id):
            self._context.truncate(track.id, 0)
            return track
        if self._recurrent:
            track.snapshots = {length: source.snapshots[length]}
            length = self._restore(track, chunk, length)
        track.holds(chunk, length)
        return track

    def _reusable(self, track: Track, chunk: Chunk) -> int:
        common = track.in_common(chunk)
        if self._recurrent:
            return max((at for at in track.snapshots if at == chunk.cut(at) <= common), default=0)
        length = chunk.cut(common)
        return length if length and self._has_window(track, chunk, length) else 0

    def _has_window(self, track: Track, chunk: Chunk, length: int) -> bool:
        return self._context.has_window(track.id, chunk.position(length))

    def _rewind(self, track: Track, chunk: Chunk) -> None:
        """Drop what the track has beyond the chunk's start."""
        if len(track.tokens) <= chunk.start:
            return
        length = chunk.cut(chunk.start)
        if track.needs_snapshot or not self._context.truncate(track.id, chunk.position(length)):
            length = self._restore(track, chunk, self._reusable(track, chunk))
        track.holds(chunk, length)

    def _restore(self, track: Track, chunk: Chunk, length: int) -> int:
        """Go back to the snapshot of this length, or to the start if it has no room. Return which."""
        if length and not self._context.restore(track.id, track.snapshots[length]):
            length = 0
        self._context.truncate(track.id, chunk.position(length))
        return length

    def _catch_up(self, track: Track, chunk: Chunk, busy: Collection[Track | None]) -> bool:
        """Compute all that precedes the chunk's last text. False if there is no room."""
        while (start := len(track.tokens)) < chunk.text_start:
            end = min(start + self._step, chunk.text_start)
            span = next((span for span in chunk.images if start < span.end and span.start < end), None)
            decode: Callable[[], object]
            if span and span.start <= start:
                end = min(end, span.end)
                places = slice(start - span.start, end - span.start)
                decode = partial(
                    self._context.decode_patches,
                    track.id,
                    span.embeddings[places],
                    chunk.patch_positions(span)[:, places],
                    bidirectional=span.patches.bidirectional,
                )
            else:
                end = span.start if span else end
                decode = partial(
                    self._context.decode, [Run(track.id, chunk.position(start), chunk.tokens[start:end])]
                )
            if self._with_room(decode, busy) is None:
                return False
            track.needs_snapshot = self._recurrent
            self._record(track, chunk, end, recomputed=end == chunk.start)
        return True

    def _calls(self, pairs: Sequence[_Pair]) -> list[list[_Pair]]:
        """Group the step's last texts, so that no recurrent state is moved before it drops its draft."""
        texts = [(track, chunk) for track, chunk in pairs if chunk.text_length]
        if self._recurrent and self._context.window:  # A second pass might drop the window of the first.
            lengths = {chunk.text_length for _, chunk in texts}
            return [[pair for pair in texts if pair[1].text_length == length] for length in lengths]
        plain, drafts = list[_Pair](), list[_Pair]()
        for track, chunk in texts:
            (drafts if self._context.rewind and len(chunk.logit_rows) > 1 else plain).append((track, chunk))
        usual = mode([chunk.text_length for _, chunk in drafts] or [0])
        calls = [
            plain,
            [pair for pair in drafts if pair[1].text_length == usual],
            *([pair] for pair in drafts if pair[1].text_length != usual),
        ]
        return list(filter(None, calls))

    def _decode(
        self, call: Sequence[_Pair], busy: Collection[Track | None], logits: dict[Track, Logits]
    ) -> bool:
        """Compute the chunks' last texts, and add their rows to `logits`. False if there is no room."""
        runs = [track.last_text(chunk) for track, chunk in call]
        rows = self._with_room(partial(self._context.decode, runs), busy)
        if rows is None:
            return False
        if self._recurrent and len(call) > 1:
            for track in self._tracks:
                track.needs_snapshot = True
        is_one_pass = len({chunk.text_length for _, chunk in call}) == 1
        for track, chunk in call:
            logits[track], rows = rows[: len(chunk.logit_rows)], rows[len(chunk.logit_rows) :]
            track.needs_snapshot = self._recurrent and not is_one_pass
            self._record(track, chunk, len(chunk.tokens))
        return True

    def _with_room(self, decode: Callable[[], T | None], busy: Collection[Track | None]) -> T | None:
        others = (track for track in self._tracks if track not in busy and len(track.tokens))
        while (logits := decode()) is None and (track := next(others, None)):
            self._clear(track)
        return logits

    def _record(self, track: Track, chunk: Chunk, length: int, *, recomputed: bool = False) -> None:
        """A history that had to be computed again is likely a prefix that later prompts will share too."""
        track.holds(chunk, length)
        if self._recurrent and (recomputed or length >= max(track.snapshots, default=0) + _SNAPSHOT_EVERY):
            track.snapshots[length] = self._context.recurrent_state(track.id)
            for at in sorted(track.snapshots)[1:-_RECENT_SNAPSHOTS]:
                del track.snapshots[at]

    def _clear(self, track: Track) -> None:
        if len(track.tokens):
            self._context.truncate(track.id, 0)
            track.forget()
