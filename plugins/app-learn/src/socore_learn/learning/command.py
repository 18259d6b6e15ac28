"""`core learn`: check the labels, try each method, and keep the best as a task."""

import hashlib
import time
from argparse import Namespace
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from attrs import asdict, evolve

from socore import ConfigError
from socore.app import replacing
from socore_extract.schema import load_schema
from socore_learn import folder as files
from socore_learn.learning.examples import FEWEST, load_examples, make_folds
from socore_learn.learning.job import Job, Trial
from socore_learn.learning.report import as_text, make_report
from socore_learn.learning.scoring import calibrate, chance_of_lead, find_threshold, outcomes
from socore_learn.learning.shaping import reach, shape_of, with_places
from socore_learn.learning.workspace import Workspace, clock, say
from socore_learn.serving import MODEL_SETTINGS

_FOLDS = 4
_PROMPT_ROWS, _PROMPT_SHARE = 40, 0.06
"""At most so many rows, and so much of the budget, go to scoring the model as it came."""
_LEAST_REACH, _FULL_REACH = 0.6, 0.9
_CLEAR_LEAD = 0.95
"""An adapter is slower than encoders, and has been scored on fewer rows, so it must beat them clearly."""


def run(arguments: Namespace) -> int:
    started, output = time.monotonic(), arguments.output
    if arguments.engine_args.tasks or arguments.engine_args.lora_modules:
        raise ConfigError("`core learn` starts from a plain model. Leave out --task and --lora-modules.")
    if "=" in (name := output.resolve().name) or str(output) in ("auto", "generate"):
        raise ConfigError(f"A task cannot be named {name!r}. Give -o another folder.")
    files.check_writable(output)
    schema = load_schema(arguments.schema)
    examples, problems = load_examples(arguments, schema)
    for problem in problems:
        say(f"Left out: {problem}.")
    if len(examples) < FEWEST:
        raise ConfigError(f"{len(examples)} rows can be learned from, and it takes at least {FEWEST}.")
    shape = shape_of(schema, [each.record for each in examples])
    examples = with_places(examples, shape)
    folds = make_folds(examples, _FOLDS, {leaf.name for leaf in shape.chosen})
    flags = [arguments.method, arguments.tagger, arguments.embedders, arguments.minutes]
    inputs = [
        schema.root,
        [(each.text, each.record) for each in examples],
        arguments.engine_args.fingerprint(),
    ]
    key = hashlib.sha256(ascii([inputs, flags]).encode()).hexdigest()
    say(f"Learning from {len(examples)} rows.")
    with closing(Workspace(output, key, 60 * arguments.minutes, started)) as workspace:
        job = Job(arguments, schema, shape, examples, folds, workspace)
        notes = [f"{len(problems)} rows were left out, as named at the start."] * bool(problems)
        trials, best = _try_methods(job, notes)
        _write(job, trials, best, notes)
        workspace.remove()
    say(f"Wrote {output} in {clock(workspace.spent)}. Use it with --task in `core extract` or `core serve`.")
    return 0


def _try_methods(job: Job, notes: list[str]) -> tuple[list[Trial], Trial]:
    # torch takes seconds to import, so the labels are checked first.
    import transformers

    from socore_learn.learning.with_encoders import try_encoders
    from socore_learn.learning.with_model import try_adapter, try_prompt

    transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    workspace, method = job.workspace, job.arguments.method
    end = 0.97 * workspace.budget
    trials = [best := try_prompt(job, job.folds[0][:_PROMPT_ROWS], _PROMPT_SHARE * workspace.budget)]

    def leads(trial: Trial) -> bool:
        if best.method == "prompt":  # It is the slowest, so it loses a tie.
            return chance_of_lead(job, best, trial) <= 0.5
        return chance_of_lead(job, trial, best) > _CLEAR_LEAD

    def attempt(name: str, work: Callable[[], Trial]) -> None:
        nonlocal best
        try:
            trials.append(work())
        except ConfigError as error:
            if method:
                raise
            notes.append(f"Not tried: the {name}. {error}")
            say(notes[-1])
        else:
            best = trials[-1] if leads(trials[-1]) else best

    def encoders() -> Trial:
        reached = reach(job.examples, job.shape)
        if reached < _LEAST_REACH:
            raise ConfigError(f"Only {reached:.0%} of the labels are options or are in their text.")
        has_items = any(each.repeats and each.items and not each.items.is_leaf for each in job.shape.walk())
        is_likely = method or (reached >= _FULL_REACH and not has_items)
        return try_encoders(job, end if is_likely else 0.45 * end)

    if method != "adapter":
        attempt("encoders", encoders)
    if method != "encoders":
        attempt("adapter", lambda: try_adapter(job, end, leads, has_rival=best.method == "encoders"))
    if best.method == "prompt":  # It has learned from no row, so all can calibrate it, and test its lead.
        rest = [row for fold in job.folds for row in fold if row not in best.answers]
        more = try_prompt(job, rest, end - workspace.spent).answers
        trials[0] = best = evolve(best, answers=best.answers | more)
        best = next(filter(leads, trials[1:]), best)
    return trials, best


def _write(job: Job, trials: list[Trial], best: Trial, notes: list[str]) -> None:
    arguments, output = job.arguments, job.arguments.output
    calibration, surest_first = calibrate(outcomes(job, best))
    threshold = find_threshold(surest_first, arguments.precision)
    engine = {name: getattr(arguments.engine_args, name) for name in MODEL_SETTINGS}
    if (local := Path(engine["model"])).exists():
        engine["model"] = str(local.resolve())
    settings = {
        "method": best.method,
        "engine": engine,
        "precision": arguments.precision,
        "threshold": threshold,
        "calibration": asdict(calibration),
        best.method: best.settings,
    }
    files.write_json(schema := job.workspace.folder / files.SCHEMA, job.schema.root)
    files.write_task(output, settings, best.files | {files.SCHEMA: schema})
    report = make_report(job, trials, best, surest_first, threshold) | {"notes": notes}
    files.write_json(output / "report.json", report)
    with replacing(output / "report.txt") as file:
        file.write((text := as_text(report)).encode(errors="backslashreplace"))
    print(f"\n{text}", end="", flush=True)
