"""POST /v1/systemone through TypeSafe's SDK."""

import pytest
from typesafe_sdk import Choice, Noul, Score, TypeSafeAPIError
from typesafe_sdk._schemas.models import SystemOneResponse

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


def test_both_routes_agree_and_a_compressed_body_is_read(typesafe, client):
    text, asked = "It rained all day" + " " * 1024, "Was it wet?"
    reply = typesafe.system_one(state=text, questions={"wet": Noul(instructions=asked)}, model=MODEL)
    assert reply.raw_http_response.request.headers["content-encoding"] == "zstd"
    other = client.decisions.create(
        model=MODEL, input=text, questions=[{"type": "predicate", "instructions": asked}]
    )
    assert reply.answers["wet"].noul == pytest.approx(other.answers[0].probability, abs=1e-3)


@pytest.mark.parametrize(
    ("question", "fields", "words"),
    [
        ({"type": "box", "instructions": "The cat"}, {}, '`questions.q.type` is "box"'),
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
