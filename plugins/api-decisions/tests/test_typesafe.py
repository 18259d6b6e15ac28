"""The System One API through TypeSafe's SDK."""

from datetime import UTC, date, datetime

import pytest
from typesafe_sdk import (
    Box,
    Choice,
    Noul,
    Score,
    TypeSafeAPIError,
    TypeSafeAuthenticationError,
    TypeSafeBadRequestError,
)
from typesafe_sdk._schemas.models import ModelMetadataList, SystemOneResponse

from tests.live import running_server
from tests.support import MODEL


def test_each_kind_of_question_is_answered_by_name(typesafe):
    levels = ["bad", {"rating": "fine"}, "great"]
    questions = {
        "eaten": Noul(criteria={"true": "Something was eaten", "false": "Nothing was"}),
        "fruit": Choice(instructions="Which fruit?", criteria={"apple": None, "mango": "A tropical fruit"}),
        "taste": Score(instructions={"ask": "How good was it?"}, criteria=levels),
        "only": Choice(criteria={"food": None}),
    }
    reply = typesafe.system_one(state={"note": "I ate a great mango."}, questions=questions)
    SystemOneResponse.model_validate_json(reply.raw_http_response.text, strict=True, extra="forbid")
    assert (reply.model, list(reply.answers)) == (MODEL, list(questions))
    eaten, fruit, taste, only = reply.answers.values()
    assert 0 < eaten.noul < 1
    assert fruit.choice == max(fruit.probabilities, key=fruit.probabilities.get) == "mango"
    assert list(taste.legend.values()) == levels
    assert taste.score == pytest.approx(taste.probabilities[1] + 2 * taste.probabilities[2])
    assert (only.probabilities, only.confidence) == ({"food": 1}, 1)


@pytest.mark.parametrize("path", ["", "/typesafe"])
def test_both_routes_agree_and_a_compressed_body_is_read(connect, server, path):
    client, typesafe = connect(server, path)
    text, asked = "It rained all day" + " " * 1024, "Was it wet?"
    reply = typesafe.system_one(state=text, questions={"wet": Noul(instructions=asked)}, model=MODEL)
    assert reply.raw_http_response.request.headers["content-encoding"] == "zstd"
    other = client.decisions.create(
        model=MODEL, input=text, questions=[{"type": "predicate", "instructions": asked}]
    )
    assert reply.answers["wet"].noul == pytest.approx(other.answers[0].probability, abs=1e-3)


def test_a_reply_and_an_error_have_the_id_that_the_log_gives(typesafe, server):
    reply = typesafe.system_one("Hi.", {"q": Choice(criteria={"a": None})})
    with pytest.raises(TypeSafeBadRequestError) as raised:
        typesafe.system_one("Hi.", {"q": Box(instructions="The cat")})
    assert f"{reply.request_id} /typesafe/v1/systemone 200" in server.log()
    assert f"{raised.value.request_id} /typesafe/v1/systemone 400" in server.log()


def test_each_sdk_lists_the_models_in_its_own_shape(connect, server):
    client, typesafe = connect(server)
    listed, page = typesafe.models.list(), client.models.list()
    ModelMetadataList.model_validate_json(listed.raw_http_response.text, strict=True, extra="forbid")
    (model,), (same,) = listed.models, page.data
    assert model.name == same.id == MODEL
    assert model.description == f"A language model for text, with a context of {same.max_model_len} tokens."
    assert date.fromisoformat(model.release_date) == datetime.fromtimestamp(same.created, UTC).date()
    assert not page.model_extra
    with pytest.raises(TypeSafeAPIError, match="Invalid response data at 'models'"):  # As the README warns.
        connect(server, "")[1].models.list()


@pytest.mark.slow
def test_the_list_needs_the_key_and_each_name_in_it_answers(connect):
    with running_server("--api-key", "secret", "--served-model-name", "small", "tiny") as server:
        with pytest.raises(TypeSafeAuthenticationError):
            connect(server, key="wrong")[1].models.list()
        typesafe = connect(server, key="secret")[1]
        names = [model.name for model in typesafe.models.list().models]
        assert names == ["small", "tiny"]
        for name in names:
            assert typesafe.system_one("Hi.", {"q": Choice(criteria={"a": None})}, model=name).model == name


def test_a_box_is_refused_with_the_cause_and_what_to_ask_instead(typesafe):
    questions = {"seen": Noul(instructions="Is there a cat?"), "cat": Box(instructions="The cat")}
    words = r'`questions.cat.type` is "box".*cannot locate things in an image.*`choice`'
    with pytest.raises(TypeSafeBadRequestError, match=words) as raised:
        typesafe.system_one("A cat on a mat.", questions)
    assert raised.value.body["error"]["code"] == "unsupported_parameter"


@pytest.mark.parametrize(
    ("question", "fields", "words"),
    [
        ({"type": "choice", "criteria": {"a": 1}}, {}, "`questions.q.criteria"),
        ({"type": "noul"}, {}, "needs `instructions` or `criteria`"),
        (
            {"type": "noul", "instructions": "Is it?"},
            {"assets": {"<a>": {"data_base64": "AAAA"}}},
            "would not see it",
        ),
        (
            {"type": "noul", "instructions": "Is <a>?"},
            {"assets": {"<a>": {"part": "gone"}}},
            "`assets.<a>` needs",
        ),
    ],
)
def test_the_sdk_shows_why_a_request_is_refused(typesafe, question, fields, words):
    with pytest.raises(TypeSafeAPIError, match=words) as raised:
        typesafe.system_one(
            "Hi.", {"q": Noul(instructions="?")}, extra_body={"questions": {"q": question}} | fields
        )
    assert raised.value.status == 400


@pytest.mark.parametrize(
    "body",
    [b"", b"--x\r\nbroken", b'--x\r\nContent-Disposition: form-data; name="request"\r\n\r\n[]\r\n--x--\r\n'],
)
def test_a_broken_multipart_body_is_refused(server, body):
    answer = server.request(
        "/v1/systemone", body, headers={"Content-Type": "multipart/form-data; boundary=x"}
    )
    assert (answer.status, "the part `request`" in answer.text) == (400, True)
