"""Finds a request's stop strings in an answer."""

from collections.abc import Iterator

from socore._engine.messages import Job
from socore._engine.reply.buffer import ReplyBuffer


class StopStrings:
    def __init__(self, job: Job, buffer: ReplyBuffer) -> None:
        self._stops = [stop.encode() for stop in job.stop if stop]
        self._min_tokens = job.min_tokens
        self._buffer = buffer

    def completed(self) -> Iterator[tuple[int, str]]:
        """Yield each stop string that the last token completed, after its start, in order."""
        buffer, found = self._buffer, list[tuple[int, int, bytes]]()
        for stop in self._stops if buffer.position > self._min_tokens else ():
            start = buffer.text.find(stop, self._earliest(stop, buffer.offset(len(buffer.tokens) - 1)))
            while start >= 0:
                found.append((start, len(stop), stop))
                start = buffer.text.find(stop, start + 1)
        return ((start, stop.decode()) for start, _, stop in sorted(found))

    def hold(self, end: int) -> int:
        """How many bytes cannot be the beginning of a stop string, whatever follows the first `end`."""
        text, length = self._buffer.text, end
        for stop in self._stops:
            start = text.find(stop[0], self._earliest(stop, end), end)
            while start >= 0 and not stop.startswith(text[start:end]):
                start = text.find(stop[0], start + 1, end)
            if start >= 0:
                length = min(length, start)
        return length

    def _earliest(self, stop: bytes, end: int) -> int:
        """Where a stop string that reaches beyond `end` can begin."""
        return max(self._buffer.offset(self._buffer.released), end - len(stop) + 1)
