"""POST /v1/completions."""

from collections.abc import Sequence

from attrs import frozen

from socore._api.context import Chunks, RequestContext
from socore._api.generation import Generation
from socore._api.jobs import check_limit, check_text_length, room_after, token_ids
from socore._api.logprobs import CompletionLogprobs
from socore._api.output_spec import read_output_spec
from socore._api.outputs import JobOutput
from socore._api.requests import CompletionRequest
from socore._api.runtime import Runtime
from socore._api.sources import Turns
from socore._api.wire import Json, refuse
from socore._constraints.decoding.quotes.source import Passage
from socore._engine.messages import Token

DEFAULT_MAX_TOKENS = 16


@frozen
class _Prompt:
    tokens: Sequence[int]
    text: str | None
    room: int


async def completions(context: RequestContext, body: Json) -> Json | Chunks:
    runtime = context.runtime
    request = await context.read(body, CompletionRequest)
    spec = await context.work(lambda: read_output_spec(request, runtime))
    if spec.show_schema:
        refuse("structured_outputs.show_schema", "needs a chat: here the prompt is taken as it is given")
    if request.budget == 0 and not request.echo:
        refuse(request.budget_field, "must be at least 1, unless `echo` is true")
    generation = Generation(context, request, spec, request.logprobs)
    if spec.answer is not None:
        await generation.start_compiling(spec.answer)

    prompts = await context.work(lambda: _read_prompts(runtime, request))
    for prompt in prompts:
        generation.add(prompt.tokens, min(prompt.room, DEFAULT_MAX_TOKENS))

    def turns(index: int) -> Turns:
        """A prompt of token ids has no text for offsets to count in, so it is no source of quotes."""
        tokens, text = prompts[index].tokens, prompts[index].text
        return [
            ("system", Passage(None, runtime.decode(tokens)))
            if text is None
            else ("user", Passage(None, text))
        ]

    await generation.constrain(spec.answer, turns)

    choices: list[_Choice] = []
    for prompt in prompts:
        echo = await _echo(runtime, generation, prompt, request.logprobs) if request.echo else JobOutput()
        for _ in range(request.n):
            logprobs = None if request.logprobs is None else CompletionLogprobs(runtime.vocabulary)
            choices.append(_Choice(len(choices), echo, logprobs))
    if request.stream:
        opening = [choice.write(JobOutput()) for choice in choices] if len(choices) > 1 else []
        return generation.stream("cmpl", "text_completion", opening, lambda i, new: [choices[i].write(new)])
    return await generation.reply("cmpl", "text_completion", lambda i, output: choices[i].write(output))


def _read_prompts(runtime: Runtime, request: CompletionRequest) -> list[_Prompt]:
    given = [request.prompt] if isinstance(request.prompt, str) else request.prompt
    ids = [each for each in given if isinstance(each, int)]
    if 0 < len(ids) < len(given):
        refuse("prompt", "must be a string, an array of token ids, or an array of several such prompts")
    several = [each for each in given if not isinstance(each, int)] or [ids]
    check_limit("prompt", len(several) * request.n, runtime.frontend.max_n, "choices", "--max-n")
    return [_read_prompt(runtime, request, each) for each in several]


def _read_prompt(runtime: Runtime, request: CompletionRequest, given: str | list[int]) -> _Prompt:
    text = given if isinstance(given, str) else None
    if isinstance(given, str):
        check_text_length(runtime, len(given), "prompt")
        given = runtime.encode(given, add_special_tokens=request.add_special_tokens)
    room = room_after(runtime, given, "prompt", needed=0 if request.budget == 0 else 1)
    return _Prompt(token_ids(runtime, given, "prompt"), text, room)


async def _echo(runtime: Runtime, generation: Generation, prompt: _Prompt, logprobs: int | None) -> JobOutput:
    first, *rest = prompt.tokens
    scored = await generation.score([first], rest, logprobs) if rest and logprobs is not None else []
    text = runtime.decode(prompt.tokens) if prompt.text is None else prompt.text
    return JobOutput(text=text, tokens=[Token(first), *scored])


class _Choice:
    """Writes one choice, whole or piece by piece. The first piece begins with the echo."""

    def __init__(self, index: int, echo: JobOutput, logprobs: CompletionLogprobs | None) -> None:
        self._index = index
        self._echo = echo
        self._logprobs = logprobs

    def write(self, new: JobOutput) -> Json:
        echo, self._echo = self._echo, JobOutput()
        return {
            "index": self._index,
            "text": echo.text + new.text,
            "logprobs": self._logprobs and self._logprobs.describe(echo.tokens + new.tokens),
            "finish_reason": new.finished and new.finished.reason,
        }
