"""OpenAI's Decisions API and TypeSafe's System One API, as translations onto chat completions.

The routes are the interface. The modules of this package may change in any release.
"""

from collections.abc import Sequence
from functools import partial

from socore import Description, Route, hookimpl


@hookimpl
def describe() -> Description:
    return Description(summary="Answer typed questions with a probability for each option")


@hookimpl
def routes() -> Sequence[Route]:
    from socore_decisions import openai_api, typesafe_api
    from socore_decisions.deciding import Decider

    decider = Decider()
    return [
        Route(method="POST", path="/v1/decisions", handler=partial(openai_api.create, decider)),
        *typesafe_api.routes(decider),
    ]
