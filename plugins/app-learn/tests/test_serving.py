"""A task behind `core serve`, for an OpenAI client and for `core extract`."""

import json
import os
import shutil

import openai
import openpyxl
import pytest
from pydantic import BaseModel
from typesafe_sdk import TypeSafeClient

from tests.live import running_server

pytestmark = pytest.mark.slow

TEXT = "Please send 17 wool rugs for Lima."
RECORD = {"action": "order", "item": "wool rugs", "count": 17, "to": {"city": "Lima"}}
MESSAGES = [{"role": "user", "content": TEXT}]


@pytest.fixture(scope="module")
def served(learned, tmp_path_factory):
    """Where torch cannot be imported. `wary` is the same task with no threshold, so it marks every value."""
    folder = tmp_path_factory.mktemp("served")
    (folder / "torch.py").write_text("raise ImportError('no torch here')")
    wary = shutil.copytree(learned.task, folder / "wary")
    settings = json.loads((wary / "task.json").read_text())
    (wary / "task.json").write_text(json.dumps(settings | {"threshold": None}))
    env = {"PYTHONPATH": os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))}
    with running_server("--platform", "native", "--task", str(learned.task), str(wary), env=env) as server:
        yield server.url, wary


@pytest.fixture(scope="module")
def client(served):
    with openai.OpenAI(base_url=f"{served[0]}/v1", api_key="none", max_retries=0) as client:
        yield client


def test_the_text_alone_gives_the_record_with_its_offsets(client):
    assert {"orders", "wary"} < {model.id for model in client.models.list()}
    reply = client.chat.completions.create(model="orders", messages=MESSAGES)
    assert (reply.model, json.loads(reply.choices[0].message.content)) == ("orders", RECORD)
    report = reply.structured_output
    printed = {at: TEXT[place["start"] : place["end"]] for at, place in report["sources"].items()}
    assert printed == {"/item": "wool rugs", "/count": "17", "/to/city": "Lima"}
    assert report["review"] == []
    assert list(report["confidence"]) == ["/action", "/item", "/count", "/to/city"]


def test_a_request_that_names_no_model_goes_to_the_first_task(client):
    assert client.chat.completions.create(model=None, messages=MESSAGES).model == "orders"


def test_a_stream_ends_with_the_values_to_review(client):
    options = {"stream": True, "stream_options": {"include_usage": True}}
    chunks = list(client.chat.completions.create(model="wary", messages=MESSAGES, **options))
    assert json.loads("".join(each.delta.content or "" for one in chunks for each in one.choices)) == RECORD
    assert chunks[-1].structured_output["review"] == ["/action", "/item", "/count", "/to/city"]


def test_the_responses_api_asks_a_task_too(client):
    assert json.loads(client.responses.create(model="orders", input=TEXT).output_text) == RECORD
    with client.responses.stream(model="orders", input=TEXT) as stream:
        assert json.loads(stream.get_final_response().output_text) == RECORD


def test_a_decision_on_a_field_has_the_task_s_calibrated_chance(client):
    def choice(name, *values):
        choices = [{"value": value} for value in values]
        return {"type": "choice", "name": name, "instructions": "Which?", "choices": choices}

    questions = [choice("action", "cancel", "order"), choice("to.city", "Lima", "Oslo", "Leeds")]
    questions += [choice("item", "lamps", "clocks"), choice("colour", "red", "blue")]
    action, city, *others = client.decisions.create(model="orders", input=TEXT, questions=questions).answers
    chances = client.chat.completions.create(model="orders", messages=MESSAGES).structured_output[
        "confidence"
    ]
    assert (action.choice, city.choice) == ("order", "Lima")
    assert [each.probability for each in action.probabilities] == [1 - chances["/action"], chances["/action"]]
    assert city.probabilities[0].probability == chances["/to/city"]
    assert [each.type for each in others] == ["refusal", "refusal"]


def test_typesafe_s_list_tells_the_tasks_from_the_model(served):
    with TypeSafeClient(base_url=f"{served[0]}/typesafe", api_key="none") as typesafe:
        models = typesafe.models.list().models
    assert [model.name for model in models if "learned task" in model.description] == ["orders", "wary"]


def test_a_request_s_own_schema_is_held_to(client):
    class Order(BaseModel):
        action: str
        item: str
        count: int

    text = [{"role": "user", "content": "Cancel the 5 clocks."}]
    parsed = client.chat.completions.parse(model="orders", messages=text, response_format=Order)
    assert parsed.choices[0].message.parsed == Order(action="cancel", item="clocks", count=5)
    with pytest.raises(openai.UnprocessableEntityError, match="request's schema"):
        client.chat.completions.parse(model="orders", messages=MESSAGES, response_format=Order)


def test_a_text_with_no_words_for_a_required_value_is_refused(client):
    with pytest.raises(openai.UnprocessableEntityError, match="task's schema"):
        client.chat.completions.create(model="orders", messages=[{"role": "user", "content": " "}])


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"n": 2}, "n"),
        ({"temperature": "hot"}, "temperature"),
        ({"extra_body": {"guided_regex": "a+"}}, "guided_regex"),
        ({"extra_body": {"structured_outputs": {"choice": ["a"]}}}, "structured_outputs.choice"),
        ({"messages": [{"role": "system", "content": "In French."}, *MESSAGES]}, "messages"),
    ],
)
def test_what_a_task_cannot_honour_is_refused(client, fields, param):
    with pytest.raises(openai.BadRequestError) as caught:
        client.chat.completions.create(**{"model": "orders", "messages": MESSAGES} | fields)
    assert caught.value.param == param


def test_a_raw_prompt_is_not_quietly_given_to_the_base_model(client):
    with pytest.raises(openai.BadRequestError, match="only chat requests"):
        client.completions.create(model="orders", prompt=TEXT)


def test_extract_lists_the_pointers_and_marks_the_cells(served, learned, kit, tmp_path):
    url, wary = served
    (tmp_path / "inbox").mkdir()
    (tmp_path / "inbox/a.txt").write_text(TEXT)

    def extract(task, name):
        done = kit.core("extract", tmp_path / "inbox", "--task", task, "--url", url, "-o", tmp_path / name)
        assert done.status == 0, done.err
        return tmp_path / name

    row = json.loads(extract(wary, "out.jsonl").read_text())
    assert row.items() >= RECORD.items()
    assert row["_review"] == ["/action", "/item", "/count", "/to/city"]
    assert json.loads(extract(learned.task, "out.jsonl").read_text())["_review"] == []

    def cells(task):
        header, row = openpyxl.load_workbook(extract(task, "out.xlsx")).active.iter_rows()
        return {title.value: cell for title, cell in zip(header, row, strict=True)}

    marked = cells(wary)
    assert marked["to.city"].comment.text.startswith("/to/city unsure")
    assert "/to/city unsure" in marked["_review"].value
    assert marked["to.city"].fill.fill_type == "solid"
    assert cells(learned.task)["to.city"].comment is None


def test_extract_refuses_flags_that_a_task_would_ignore(learned, kit, tmp_path):
    done = kit.core("extract", tmp_path, "--task", learned.task, "--quote", "-o", tmp_path / "out.csv")
    assert "Leave out --quote" in done.err


def test_a_corrected_workbook_is_learned_from_beside_the_first_labels(served, kit, tmp_path, monkeypatch):
    url, wary = served
    (tmp_path / "inbox.csv").write_text(f"text\n{TEXT}\n")
    output = tmp_path / "out.xlsx"
    done = kit.core(
        "extract", tmp_path / "inbox.csv", "--column", "text", "--task", wary, "--url", url, "-o", output
    )
    assert done.status == 0, done.err
    book = openpyxl.load_workbook(output)
    next(cell for cell in book.active[2] if cell.value == "wool rugs").value = "rugs"
    book.save(output)

    taught = {}

    def stop(examples, _):
        taught.update((each.text, each.record) for each in examples)
        raise KeyboardInterrupt

    monkeypatch.setattr("socore_learn.learning.command.with_places", stop)
    command, *words = kit.write_inputs(tmp_path, kit.orders(8))
    assert kit.core(command, output, *words, "-o", tmp_path / "again").status == 130
    assert len(taught) == 9
    assert taught[TEXT] == RECORD | {"item": "rugs"}
