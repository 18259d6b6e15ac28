"""The holder of one API key gains nothing from what another has sent, so cannot learn of it."""

from itertools import pairwise

import pytest

from tests.live import running_server
from tests.server.asking import CHAT, COMPLETIONS, chat_body, user
from tests.support import MODEL


@pytest.fixture(scope="module")
def shared():
    with running_server("--api-key", "ann", "bob") as server:
        yield server


def ask(server, key, path, body):
    answer = server.request(path, body, headers={"Authorization": f"Bearer {key}"})
    assert answer.status == 200, answer.text
    return answer.json()


def gains(server, metric, path, body):
    """What each of three equal requests adds to a counter: Ann's, Bob's, and Bob's again."""
    counts = [server.metric(metric)]
    for key in ("ann", "bob", "bob"):
        ask(server, key, path, body)
        counts.append(server.metric(metric))
    return [after - before for before, after in pairwise(counts)]


@pytest.mark.parametrize(
    ("path", "body"),
    [
        (CHAT, chat_body("A secret " * 16, max_tokens=1)),
        (COMPLETIONS, {"prompt": "A code " * 16, "max_tokens": 1}),
        ("/v1/responses", {"input": "A plan " * 16, "max_output_tokens": 1, "cache_salt": "same"}),
        ("/v1/messages", {"model": MODEL, "messages": user("A name " * 16), "max_tokens": 1}),  # By `call`.
    ],
)
def test_each_key_has_its_own_prefix_cache(shared, path, body):
    ann, bob, bob_again = gains(shared, "vllm:prefix_cache_hits_total", path, body)
    assert ann == bob < bob_again


@pytest.mark.parametrize("path", [CHAT, "/v1/structured_outputs/check"])
def test_each_key_has_its_own_compiled_constraints(shared, path):
    body = chat_body(guided_choice=[path, "no"], max_tokens=1)
    assert gains(shared, "core_compile_cache_hits_total", path, body) == [0, 0, 1]
