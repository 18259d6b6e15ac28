import asyncio
import json
import re
import subprocess
import sys
from typing import Annotated, Literal

import pydantic
import pytest

from socore import LLM, ConfigError, ConstraintError, GenerationError, RequestError, UnavailableError
from tests.live import PATIENCE
from tests.server.asking import FRUIT, say, user
from tests.support import GREEDY, MODEL

pytestmark = pytest.mark.slow


class Verdict(pydantic.BaseModel):
    fruit: Literal["apple", "quince"]
    ripe: bool


@pytest.fixture(scope="module")
def llm():
    with LLM(MODEL, max_num_seqs=2, generation_config=str(GREEDY)) as llm:
        yield llm


def test_a_schema_gives_what_the_server_gives(llm, client):
    result = llm.generate("Is the apple ripe?", schema=FRUIT, temperature=0)
    assert (result.text, result.finish_reason) == (say(client, guided_json=FRUIT), "stop")
    assert result.parsed == json.loads(result.text)
    assert result.structured_output["backend"] == "guidance"


def test_a_pydantic_model_comes_back_as_an_instance_unless_cut_short(llm):
    assert isinstance(llm.generate("Is the apple ripe?", schema=Verdict, temperature=0).parsed, Verdict)
    cut = llm.generate("Is the apple ripe?", schema=Verdict, max_tokens=2)
    assert (cut.parsed, cut.finish_reason) == (None, "length")


def test_many_prompts_come_back_in_order(llm):
    prompts = ["word " * count for count in (9, 1, 7, 3, 5, 2)]
    results = llm.generate(iter(prompts), choices=("a", "b"))
    lengths = [result.usage["prompt_tokens"] for result in results]
    assert [length - min(lengths) + 1 for length in lengths] == [9, 1, 7, 3, 5, 2]
    assert llm.generate([]) == []


def test_a_conversation_is_one_prompt(llm):
    fields = {"regex": "[0-9]{2}", "temperature": 0}
    alone = llm.generate(user("Pick a number."), **fields).text
    assert re.fullmatch("[0-9]{2}", alone)
    assert [each.text for each in llm.generate([user("Pick a number."), "Pick a number."], **fields)] == [
        alone
    ] * 2


def test_it_works_inside_a_running_event_loop(llm):
    async def cell():
        return llm.generate("Hi", grammar='root ::= "hello"').text

    assert asyncio.run(cell()) == "hello"


@pytest.mark.parametrize(
    ("fields", "error", "words"),
    [
        ({"temprature": 0}, RequestError, "'temperature'"),
        ({"choice": ["a"]}, RequestError, "'choices'"),
        ({"stream": True}, RequestError, "not an argument"),
        ({"choices": "ab"}, RequestError, "an array"),
        ({"regex": "a", "schema": {}}, RequestError, "only one"),
        ({"regex": "a", "structured_outputs": {"regex": "b"}}, RequestError, "only one"),
        ({"schema": 5}, RequestError, "must be a JSON schema"),
        ({"regex": "(a"}, ConstraintError, None),
    ],
)
def test_mistakes_raise_and_leave_it_working(llm, fields, error, words):
    with pytest.raises(error, match=words):
        llm.generate(["Hi", "Ho"], **fields)
    assert llm.generate("Hi", choices=["ok"]).text == "ok"


def test_any_type_that_pydantic_knows_is_a_schema(llm):
    kind = Annotated[list[Verdict], pydantic.Field(min_length=1, max_length=1)]
    [verdict] = llm.generate("Is it ripe?", schema=kind, temperature=0, max_tokens=200).parsed
    assert isinstance(verdict, Verdict)


def test_a_validator_that_rejects_the_reply_raises_a_core_error(llm):
    def never(value):
        raise ValueError("no such fruit")

    result = llm.generate(
        "Is it ripe?", schema=Annotated[bool, pydantic.AfterValidator(never)], temperature=0
    )
    with pytest.raises(GenerationError, match="no such fruit"):
        _ = result.parsed


def test_an_unknown_setting_is_refused_before_loading():
    with pytest.raises(ConfigError, match=r"max.num.seqs"):
        LLM("no/model", max_num_seq=2)


def test_a_model_with_no_chat_template_continues_the_prompt_until_it_is_closed():
    with LLM("distilbert/distilgpt2") as llm:
        assert llm.generate("The United States of", max_tokens=1, temperature=0).text == " America"
    with pytest.raises(UnavailableError):
        llm.generate("More?")


def test_a_script_needs_no_main_guard_and_need_not_close(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        f"import socore\nllm = socore.LLM({MODEL!r}, seed=0)\nprint(llm.generate('Hi', regex='once').text)\n"
    )
    done = subprocess.run(
        [sys.executable, script], capture_output=True, text=True, timeout=PATIENCE, check=True
    )
    assert done.stdout == "once\n"
    assert "Traceback" not in done.stderr
