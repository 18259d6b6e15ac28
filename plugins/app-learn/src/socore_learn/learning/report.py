"""What `core learn` says of a task: as data, and as text."""

import io
import json
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from socore_learn.learning.job import Job, Trial
from socore_learn.learning.scoring import Outcome, f1, outcomes
from socore_learn.records import Json

_MISSES = 10
_BAR = 40
_TITLES = {"prompt": "The model as it came", "encoders": "Encoders", "adapter": "The model with an adapter"}


def make_report(
    job: Job, trials: Sequence[Trial], best: Trial, surest_first: Sequence[Outcome], threshold: float | None
) -> Json:
    """The first of `trials` is the model as it came."""
    before, after = outcomes(job, trials[0]), outcomes(job, best)
    fields = {
        name: {
            "labels": sum(each.field == name and each.expected is not None for each in after),
            "before": f1([each for each in before if each.field == name], trials[0].answers),
            "after": f1([each for each in after if each.field == name], best.answers),
        }
        for name in sorted({each.field for each in after})
    }
    rights = [each.right for each in surest_first]
    sizes = {tenth / 10: size for tenth in range(1, 11) if (size := round(len(rights) * tenth / 10))}
    kept = [
        each.right
        for each in surest_first
        if threshold is not None and each.confidence >= threshold and not each.is_overridden
    ]
    misses = [
        {"place": job.examples[each.row].place}
        | {key: getattr(each, key) for key in ("field", "given", "expected", "confidence")}
        for each in surest_first
        if not each.right
    ]
    return {
        "examples": len(job.examples),
        "method": best.method,
        "methods": {
            each.method: {
                "rows": len(each.answers),
                "score": f1(outcomes(job, each), each.answers),
                "trained": each.trained,
            }
            for each in trials
        },
        "fields": fields,
        "curve": [{"kept": share, "precision": sum(rights[:size]) / size} for share, size in sizes.items()],
        "review": {
            "precision": job.arguments.precision,
            "threshold": threshold,
            "values": len(rights),
            "unmarked": len(kept),
            "unmarked_right": sum(kept),
        },
        "misses": misses[:_MISSES],
    }


def as_text(report: Json) -> str:
    console = Console(file=(text := io.StringIO()), width=120, highlight=False, color_system=None)

    def table(titles: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        shown = Table(*(Column(title, overflow="fold") for title in titles), box=None, pad_edge=False)
        for row in rows:
            shown.add_row(*(Text(str(cell)) for cell in row))
        console.print(shown, "")

    console.print("F1 on rows that were set aside, with 90% intervals:\n")
    table(
        ["Method", "Rows", "F1", ""],
        (
            [_TITLES[name], each["rows"], _score(each["score"]), _remark(each, name == report["method"])]
            for name, each in report["methods"].items()
        ),
    )
    table(
        ["Field", "Labels", "Before", "After"],
        (
            [name, each["labels"], _score(each["before"]), _score(each["after"])]
            for name, each in report["fields"].items()
        ),
    )
    table(
        ["Surest values kept", "Precision", ""],
        (
            [
                f"{each['kept']:.0%}",
                f"{each['precision']:.2f}",
                ("#" * round(_BAR * each["precision"])).ljust(_BAR, "."),
            ]
            for each in report["curve"]
        ),
    )
    if report["misses"]:
        table(
            ["Surest misses", "Field", "Given", "Label", "Confidence"],
            (
                [
                    each["place"],
                    each["field"],
                    _value(each["given"]),
                    _value(each["expected"]),
                    f"{each['confidence']:.2f}",
                ]
                for each in report["misses"]
            ),
        )
    lines = [line.rstrip() for line in text.getvalue().splitlines()]
    return "\n".join([*lines, *report["notes"], _verdict(report["review"])]) + "\n"


def _score(score: Json | None) -> str:
    return "{f1:.2f} ({low:.2f} to {high:.2f})".format(**score) if score else ""


def _value(value: object) -> str:
    return "nothing" if value is None else json.dumps(value, ensure_ascii=False)


def _remark(method: Json, is_kept: bool) -> str:
    cut = f"the time allowed {method['trained']:.0%} of its training" if method["trained"] < 0.95 else ""
    return "; ".join(filter(None, ["kept" * is_kept, cut]))


def _verdict(review: Json) -> str:
    if review["threshold"] is None:
        return (
            f"These examples cannot support a precision of {review['precision']:g}, so every value will be "
            "marked for review. Label more rows, or lower --precision."
        )
    return (
        f"For a precision of {review['precision']:g}, a confidence below {review['threshold']:.2f} "
        f"is marked for review. Of {review['values']} values, {review['unmarked'] / review['values']:.0%} "
        f"went unmarked, and {review['unmarked_right'] / review['unmarked']:.0%} of those were right."
    )
