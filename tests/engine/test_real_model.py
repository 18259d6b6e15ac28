"""Drafting on the real model: it changes no output, and it saves the forward passes that it should."""

import pytest

from socore import LLM
from tests.support import MODEL

pytestmark = pytest.mark.slow


def record(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


STRING, NUMBER = {"type": "string"}, {"type": "number"}
WORKLOAD = [
    (
        "Make a JSON record. Ticket: T-55021. Title: Printer jams on tray two. Hours: 3.5",
        record(ticket=STRING, title=STRING, hours=NUMBER),
    ),
    (
        "As JSON: the flight is QX 118, the gate is B7. The city is Lisbon. The country is Portugal.",
        record(flight=STRING, destination=record(city=STRING, country=STRING)),
    ),
    (
        "Classify this review: the soup was cold and the waiter never came back.",
        record(sentiment={"enum": ["positive", "negative"]}, about_food={"type": "boolean"}),
    ),
]


def generate(llm, **sampling):
    return [llm.generate(prompt, schema=schema, max_tokens=60, **sampling) for prompt, schema in WORKLOAD]


@pytest.fixture(scope="module")
def drafting():
    with LLM(MODEL) as llm:
        yield llm


@pytest.fixture(scope="module")
def plain():
    with LLM(MODEL, enable_speculation=False) as llm:
        yield llm


@pytest.mark.parametrize(
    "sampling", [{"temperature": 0}, {"temperature": 0.9, "top_p": 0.95, "seed": 5, "presence_penalty": 0.5}]
)
def test_drafting_changes_no_output(drafting, plain, sampling):
    drafted, undrafted = (generate(llm, **sampling) for llm in (drafting, plain))
    assert [result.text for result in drafted] == [result.text for result in undrafted]
    assert passes(drafted) < passes(undrafted)


def test_the_workload_takes_no_more_forward_passes_than_it_did(drafting):
    results = generate(drafting, temperature=0)
    assert {result.finish_reason for result in results} == {"stop"}
    assert passes(results) <= 0.25 * sum(result.usage["completion_tokens"] for result in results)


def passes(results):
    return sum(result.usage["forward_passes"] for result in results)
