"""Text in pixels, through RapidOCR and the models that its wheel has."""

import hashlib
import math
import os
import threading
from functools import cache
from pathlib import Path
from statistics import fmean, median
from typing import Any, NamedTuple

from PIL import Image

from socore_extract.files import RowError
from socore_extract.readers.pages import Word, enclosing

_MODELS = {
    "Det": "PP-OCRv6_det_small.onnx",
    "Rec": "PP-OCRv6_rec_small.onnx",
    "Cls": "ch_ppocr_mobile_v2.0_cls_mobile.onnx",
}
_LEGIBLE, _UPRIGHT = 0.5, 0.85
"""The recogniser's scores for a line that is kept, and for a page that needs no turning."""
_REMEMBERED = 64
_LOCK = threading.Lock()  # One picture takes every core.
_recent: dict[bytes, "Recognised"] = {}


class NoOcrError(RowError):
    def __init__(self) -> None:
        super().__init__("reading it needs app-extract's `ocr` extra")


class Recognised(NamedTuple):
    words: list[Word]
    is_legible: bool


class _Found(NamedTuple):
    text: str
    score: float
    corners: list[tuple[float, float]]
    """Clockwise from the top left."""

    @property
    def size(self) -> tuple[float, float]:
        return math.dist(*self.corners[:2]), math.dist(*self.corners[1:3])


def recognise(image: Image.Image) -> Recognised:
    """The last few pictures are remembered, since a logo comes on every page."""
    key = hashlib.sha256(b"%d " % image.width + image.tobytes()).digest()
    with _LOCK:
        _recent[key] = found = _recent.pop(key, None) or _recognise(image)
        if len(_recent) > _REMEMBERED:
            del _recent[next(iter(_recent))]
    return found


def _recognise(image: Image.Image) -> Recognised:
    attempts = {0: _run(image)}
    if not attempts[0]:
        return Recognised([], True)
    if median(width / height for width, height in (line.size for line in attempts[0])) < 2 / 3:
        attempts = {turn: _run(image.rotate(turn, expand=True)) for turn in (90, 270)}
    elif _score(attempts[0]) < _UPRIGHT:
        attempts[180] = _run(image.rotate(180))
    turn, lines = max(attempts.items(), key=lambda attempt: _score(attempt[1]))
    legible = [line for line in lines if line.score >= _LEGIBLE]
    skew = median([_slope(line) for line in legible if line.size[0] > 3 * line.size[1]] or [0])
    words = []
    for line in legible:
        corners = [_unturned(x, y, turn, image.size) for x, y in line.corners]
        length, height = line.size
        # The detector leaves a margin around the letters.
        box = enclosing((x, y, x, y) for x, y in corners)
        words.append(Word(line.text, box, turn + skew, max(length - height / 2, 1), height * 0.8))
    return Recognised(words, len(lines) - len(legible) <= max(2, len(lines) / 5))


def _score(lines: list[_Found]) -> float:
    return fmean([line.score for line in lines], [len(line.text) for line in lines]) if lines else 0


def _slope(line: _Found) -> float:
    (left, start), (right, end) = line.corners[:2]
    return math.degrees(math.atan2(end - start, right - left))


def _unturned(x: float, y: float, turn: int, size: tuple[int, int]) -> tuple[float, float]:
    """Where a point of a picture that was turned anticlockwise is in the picture itself."""
    width, height = size
    return {0: (x, y), 90: (width - y, x), 180: (width - x, height - y), 270: (y, height - x)}[turn]


def _run(image: Image.Image) -> list[_Found]:
    result = _engine()(image)
    if not getattr(result, "txts", None):
        return []
    lines = zip(result.txts, result.scores, result.boxes.tolist(), strict=True)
    return [_Found(text.strip(), score, corners) for text, score, corners in lines]


@cache
def _engine() -> Any:
    # ONNX Runtime reports to Microsoft unless this is set before it loads.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    try:
        import onnxruntime
        import rapidocr.main
    except ImportError:
        raise NoOcrError from None
    onnxruntime.disable_telemetry_events()
    threads = os.environ.get("OMP_NUM_THREADS", "")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    models = Path(rapidocr.__file__).parent / "models"
    return rapidocr.main.RapidOCR(
        params={
            # Given no paths, it would download a model that it found missing or changed.
            **{f"{task}.model_path": str(models / name) for task, name in _MODELS.items()},
            "Global.log_level": "critical",
            "Global.text_score": 0.0,
            "Global.use_cls": False,  # Whole pages are turned, which also puts their lines in order.
            "Det.limit_side_len": 64,  # Small pictures are not enlarged.
            "Rec.rec_batch_num": 1,  # Padding lines to one width costs a CPU more than batches save.
            "EngineConfig.onnxruntime.intra_op_num_threads": int(threads) if threads.isdecimal() else cores,
        }
    )
