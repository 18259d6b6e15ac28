"""Made-up orders, and one task that is learned from them by a small real encoder."""

import csv
import json
import random
import shutil
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from types import SimpleNamespace

import pytest

from socore._cli import main
from tests.support import MODEL

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
SCHEMA = {
    "type": "object",
    "properties": {
        "action": {"enum": ["order", "cancel"]},
        "item": {"type": "string", "x-quote": True},
        "count": {"type": "integer"},
        "to": {"type": "object", "properties": {"city": {"type": "string"}}},
    },
    "required": ["action", "item"],
}
ITEMS = ["teapots", "red chairs", "lamps", "oak tables", "kettles", "mirrors", "wool rugs", "clocks"]
CITIES = ["Oslo", "Lima", "New York", "Cairo", "Leeds", "Osaka"]
OPENINGS = {"order": ["Please send", "I want to buy"], "cancel": ["Cancel the", "I no longer want the"]}


def orders(count, seed=0):
    """Rows as in a spreadsheet, all with different texts."""
    draw, rows = random.Random(seed), {}
    while len(rows) < count:
        action, item, number = draw.choice(list(OPENINGS)), draw.choice(ITEMS), draw.randint(2, 40)
        city = draw.choice([*CITIES, "", ""])
        text = f"{draw.choice(OPENINGS[action])} {number} {item}{f' for {city}' if city else ''}."
        rows[text] = {"text": text, "action": action, "item": item, "count": number, "to.city": city}
    return list(rows.values())


def write_inputs(folder, rows):
    (folder / "schema.json").write_text(json.dumps(SCHEMA))
    with (folder / "labels.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return ["learn", folder / "labels.csv", "--column", "text", "--schema", folder / "schema.json"]


def core(*words):
    with redirect_stdout(StringIO()) as out, redirect_stderr(StringIO()) as err:
        status = main(list(map(str, words)))
    return SimpleNamespace(status=status, out=out.getvalue(), err=err.getvalue())


@pytest.fixture(scope="session")
def kit():
    return SimpleNamespace(orders=orders, write_inputs=write_inputs, core=core, schema=SCHEMA)


@pytest.fixture(scope="session")
def learned(tmp_path_factory):
    """The first run is interrupted in training, and the second finishes. The task is then moved."""
    from socore_learn.learning import course, training

    folder = tmp_path_factory.mktemp("learned")
    rows = orders(48)
    rows += [rows[0] | {"count": 99}, rows[1] | {"text": "Send 3 lamps.", "action": "return"}]
    words = [*write_inputs(folder, rows), "-o", folder / "first", "--model", MODEL, "--method", "encoders"]
    words += ["--tagger", ENCODER, "--embedders", ENCODER]
    steps, loss = [], training._loss

    def counted(*arguments):
        steps.append(None)
        if len(steps) == 30:
            raise KeyboardInterrupt
        return loss(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(course, "_ROWS_SEEN", 280)
        patch.setattr(course, "_ENOUGH_VALUES", 60)
        patch.setattr(training, "_loss", counted)
        patch.setattr(training, "_CHECKPOINT_SECONDS", 0.2)
        interrupted = core(*words)
        unfinished = core("serve", "--task", folder / "first")
        resumed = core(*words)
    assert resumed.status == 0, resumed.err
    task = shutil.move(folder / "first", folder / "orders")
    return SimpleNamespace(task=task, interrupted=interrupted, unfinished=unfinished, resumed=resumed)
