"""SmolVLM's real weights, through both SDKs."""

import pytest
from typesafe_sdk import Choice, Image

from tests.images.pictures import MODEL, ONE_TILE, data_url, sign
from tests.live import running_server

pytestmark = pytest.mark.slow

WORDS = ("CAT", "DOG")
ASKED = "Which word is written?"


@pytest.fixture(scope="module")
def seeing():
    with running_server(*ONE_TILE, model=MODEL) as server:
        yield server


def test_openai_s_images_are_seen_and_read_once(connect, seeing):
    content = [{"type": "input_image", "image_url": data_url(sign("DOG"))}]
    questions = [{"type": "choice", "instructions": ASKED, "choices": [{"value": each} for each in WORDS]}]
    questions += [{"type": "predicate", "instructions": f"Does it say {each}?"} for each in WORDS]
    reply = connect(seeing)[0].decisions.create(
        model=MODEL, input=[{"role": "user", "content": content}], questions=questions
    )
    word, cat, dog = reply.answers
    assert word.choice == "DOG"
    assert dog.probability > cat.probability
    assert 64 < reply.usage.input_tokens < 3 * 64


def test_typesafe_s_list_says_that_the_model_takes_images(connect, seeing):
    (model,) = connect(seeing)[1].models.list().models
    assert "for text and images" in model.description


def test_typesafe_s_images_come_as_parts_and_give_the_same_answers(connect, seeing):
    (client, typesafe), chances = connect(seeing), []
    question = {"type": "choice", "instructions": ASKED, "choices": [{"value": each} for each in WORDS]}
    for word in WORDS:
        image = Image.from_pil(sign(word), "png")
        reply = typesafe.system_one(
            image, {"word": Choice(instructions=ASKED, criteria=dict.fromkeys(WORDS))}
        )
        assert reply.raw_http_response.request.headers["content-type"].startswith("multipart/form-data")
        content = [{"type": "input_image", "image_url": data_url(sign(word))}]
        other = client.decisions.create(
            model=MODEL, input=[{"role": "user", "content": content}], questions=[question]
        )
        chances.append(reply.answers["word"].probabilities["CAT"])
        assert chances[-1] == pytest.approx(other.answers[0].probabilities[0].probability, abs=1e-3)
    assert chances[0] > 2 * chances[1]
