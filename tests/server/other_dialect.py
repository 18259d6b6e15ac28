"""An app with a static page, and an HTTP dialect that has its own key header, errors and events."""

from contextlib import aclosing

from socore import Reply, Route, hookimpl

PAGE = Reply(200, {"content-type": "text/html"}, b"<h1>Hello</h1>")


async def page(request):
    return PAGE


async def models(request):
    return {"names": [model["id"] for model in (await request.call("/v1/models"))["data"]]}


async def say(request):
    fields = dict(request.body)
    fault = fields.pop("fault", None)
    chat = {"messages": [{"role": "user", "content": fields.pop("text", "Hi")}], "temperature": 0, **fields}
    reply = await request.call("/v1/chat/completions", chat)
    if fault == "early":
        raise RuntimeError("A secret of the plugin's.")
    return (
        {"said": reply["choices"][0]["message"]["content"]}
        if isinstance(reply, dict)
        else events(reply, fault)
    )


async def events(chunks, fault):
    yield {"type": "begin"}
    if fault == "late":
        raise RuntimeError("A secret of the plugin's.")
    async with aclosing(chunks):
        async for chunk in chunks:
            yield {"type": "piece", "text": chunk["choices"][0]["delta"].get("content", "")}


async def raw(request):
    async def lines():
        yield b"one\n"
        yield b"two\n"

    return Reply(201, {"content-type": "text/plain"}, lines())


def error_body(error):
    return {"type": "error", "why": error.code, "where": error.param}


@hookimpl
def routes():
    return [
        Route(method="GET", path="/page", handler=page, open=True, title="The page"),
        Route(method="GET", path="/open-models", handler=models, open=True),
        Route(method="GET", path="/other/models", handler=models),
        Route(method="POST", path="/page", handler=raw),
        Route(method="POST", path="/other/say", handler=say, key_header="X-Api-Key", error_body=error_body),
        Route(method="GET", path="/v1/models", handler=page, open=True),
    ]
