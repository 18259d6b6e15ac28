from contextlib import ExitStack

import openai
import pytest
from typesafe_sdk import RetryPolicy, TypeSafeClient

from tests.live import PATIENCE


@pytest.fixture
def connect():
    """Gives both SDKs' clients for a server. `path` ends the base URL of TypeSafe's."""

    def both(server, path="/typesafe", key="none"):
        return (
            stack.enter_context(openai.OpenAI(base_url=f"{server.url}/v1", api_key=key, max_retries=0)),
            stack.enter_context(
                TypeSafeClient(
                    base_url=server.url + path,
                    api_key=key,
                    timeout=PATIENCE,
                    retry=RetryPolicy(max_retries=0),
                )
            ),
        )

    with ExitStack() as stack:
        yield both


@pytest.fixture
def typesafe(connect, server):
    return connect(server)[1]
