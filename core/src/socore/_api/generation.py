"""What chat and completions share: one request's constraint, its jobs, and the summary of how they went."""

import asyncio
import secrets
import time
from collections.abc import AsyncGenerator, Callable, Sequence
from concurrent.futures import Future
from contextlib import aclosing
from functools import partial
from typing import Any

from attrs import evolve

from socore._api.context import Chunks, RequestContext
from socore._api.decisions import check_priors, check_ratings
from socore._api.documents import Origin, describe_documents
from socore._api.jobs import job_template, room_after
from socore._api.output_spec import OutputSpec
from socore._api.outputs import KEEP_ALIVE_SECONDS, JobOutput, follow, gather
from socore._api.requests import NO_LIMIT, SamplingRequest
from socore._api.sources import Turns, prompt_text, quote_source
from socore._api.wire import Json, refuse
from socore._constraints.decoding.prepared import Prepared
from socore._constraints.decoding.quotes.source import Source
from socore._engine.messages import Finished, Job, Sampling, Token
from socore._errors import RequestError
from socore._plugins.constraint import Constraint
from socore._values import Conventions

_ENTRY_SIZE = 80  # About the bytes of one log-probability in a reply.


class Generation:
    """Call `add` for each prompt, `constrain`, and then `reply` or `stream`."""

    def __init__(
        self, context: RequestContext, request: SamplingRequest, spec: OutputSpec, logprobs: int | None
    ) -> None:
        self._context = context
        self._runtime = runtime = context.runtime
        self._request = request
        self._spec = spec
        self._logprobs = logprobs
        self._template = job_template(runtime, request, logprobs)
        if context.model in runtime.args.adapters:
            self._template = evolve(self._template, adapter=context.model)
        self._compiling: tuple[Constraint, Future[Prepared]] | None = None
        self._prepared: Prepared | None = None
        self._finished: dict[int, Finished] = {}
        self.jobs: list[Job] = []
        self.origins: Callable[[int], Sequence[Origin]] = lambda _: ()
        """Gives those of a choice, once it has been read."""
        self.notes: Json = {}
        """Further entries for the reply's `structured_output`."""

    async def start_compiling(self, constraint: Constraint) -> Future[Prepared]:
        """Let a worker compile while the prompt is made."""
        if self._compiling is None or self._compiling[0] is not constraint:
            self._runtime.require_masks(constraint)
            prepare = partial(self._runtime.compiler.prepare, constraint, self._spec, self._context.tenant)
            self._compiling = constraint, await self._context.work(prepare)
        return self._compiling[1]

    async def constrain(self, constraint: Constraint | None, turns: Callable[[int], Turns]) -> None:
        """`turns` gives the texts of the prompt with this index."""
        spec, config = self._spec, self._runtime.args.structured_outputs_config
        await self._context.work(lambda: check_ratings(spec, constraint))
        if constraint is not None:
            future = await self.start_compiling(constraint)
            self._prepared = future.result() if future.done() else await asyncio.wrap_future(future)
        prepared, n = self._prepared, self._request.n
        quotes = prepared is not None and any(each.has_quotes for each in prepared.route.expectations)
        if spec.source is not None and not quotes:
            refuse("structured_outputs.source", "needs a schema that has `x-quote`")
        if prepared is None:
            return
        check_priors(spec.priors or {}, prepared)
        try:
            conventions = (
                Conventions.of_locale(tag) if (tag := spec.locale or config.locale) else Conventions()
            )
        except ValueError as error:
            refuse("structured_outputs.locale", f"is not valid. {error}")

        def read(index: int) -> tuple[Source, Source | None]:
            own = turns(index)
            source = quote_source(own, spec.source, conventions) if quotes else None
            return prompt_text(own, spec.answer, conventions), source

        texts = await self._context.work(lambda: [read(index) for index in range(len(self.jobs) // n)])
        steer = spec.finish_within_budget
        self.jobs = [
            evolve(
                job,
                constraint=prepared,
                finish_within_budget=config.finish_within_budget if steer is None else steer,
                on_override=spec.on_override or config.on_override,
                confidence=bool(spec.confidence),
                decide=bool(spec.decide),
                priors=spec.priors or {},
                prompt_text=texts[index // n][0],
                source=texts[index // n][1],
            )
            for index, job in enumerate(self.jobs)
        ]

    def add(self, prompt: Sequence[int], default_budget: int, **fields: Any) -> None:
        """Add the `n` jobs of one prompt. `fields` are further fields of a `Job`."""
        budget = default_budget if self._request.budget is None else self._request.budget
        if budget == NO_LIMIT:
            budget = room_after(self._runtime, prompt, self._request.budget_field)
        room = room_after(self._runtime, prompt, self._request.budget_field, budget)
        if (token := max(prompt)) >= len(self._runtime.vocabulary.tokens):
            text = self._runtime.decode([token])
            raise RequestError(f"The prompt has the token {text!r}, for which the model has no embedding.")
        if self._request.min_tokens > budget:
            refuse("min_tokens", f"must not exceed the {budget} tokens that the reply may have")
        job = evolve(self._template, prompt=tuple(prompt), max_tokens=budget, room=room, **fields)
        self.jobs += [evolve(job, choice=choice) for choice in range(self._request.n)]
        self._context.sequences = len(self.jobs)
        if self._spec.confidence and len(self.jobs) > 1:
            refuse(
                "structured_outputs.confidence", "describes one reply, so it needs one prompt and `n` of 1"
            )

    async def reply(self, prefix: str, kind: str, choice: Callable[[int, JobOutput], Json]) -> Json:
        """Run the jobs and return the whole reply, with each output written by `choice`."""
        outputs = await gather(self._updates())
        entries = 0 if self._logprobs is None else sum(len(output.tokens) for output in outputs)
        choices = await self._context.work(
            lambda: [choice(index, output) for index, output in enumerate(outputs)],
            entries * (1 + (self._logprobs or 0)) * _ENTRY_SIZE,
        )
        return self._head(prefix, kind) | {"choices": choices, "usage": self._usage()} | self._report()

    async def stream(
        self, prefix: str, kind: str, opening: list[Json], choices: Callable[[int, JobOutput], list[Json]]
    ) -> Chunks:
        """Run the jobs and yield chunks of one choice each, beginning with `opening`.

        Nothing is yielded until a job has output, so that an early failure can still be an HTTP status. A
        long silence, before or after that, is broken by an empty chunk. Clients pass over an SSE comment.
        """
        head = self._head(prefix, kind)
        with_usage = self._request.stream_options.include_usage
        if with_usage:
            head["usage"] = None
        empty: Json = {"text": ""} if kind == "text_completion" else {"delta": {}}
        last_sent = time.monotonic()
        async with aclosing(self._updates()) as updates:
            async for news in updates:
                ready = [choice for index in sorted(news) for choice in choices(index, news[index])]
                if not (ready or (news and opening)) and time.monotonic() - last_sent < KEEP_ALIVE_SECONDS:
                    continue
                ready, opening, last_sent = opening + ready, [], time.monotonic()
                if not ready:
                    running = min(set(range(len(self.jobs))) - self._finished.keys())
                    ready = [{"index": running, **empty, "logprobs": None, "finish_reason": None}]
                chunks = [head | {"choices": [choice]} for choice in ready]
                if len(self._finished) == len(self.jobs):
                    if with_usage:
                        chunks.append(head | {"choices": [], "usage": self._usage()})
                    chunks[-1] |= self._report()
                yield chunks

    async def score(self, prompt: Sequence[int], script: Sequence[int], alternatives: int = 0) -> list[Token]:
        """Return the model's own log-probabilities of `script` after `prompt`."""
        job = Job(
            prompt=tuple(prompt),
            script=tuple(script),
            max_tokens=len(script),
            sampling=Sampling(logprobs=alternatives),
            cache_salt=self._template.cache_salt,
            adapter=self._template.adapter,
            request=self._template.request,
            priority=self._template.priority,
        )
        (output,) = await gather(follow(self._context, [job]))
        return output.tokens

    async def _updates(self) -> AsyncGenerator[dict[int, JobOutput], None]:
        async with aclosing(follow(self._context, self.jobs)) as updates:
            async for news in updates:
                self._finished |= {index: new.finished for index, new in news.items() if new.finished}
                yield news

    def _head(self, prefix: str, kind: str) -> Json:
        id_ = f"{prefix}-{secrets.token_hex(16)}"
        return {"id": id_, "object": kind, "created": int(time.time()), "model": self._context.model}

    def _usage(self) -> Json:
        firsts = [index for index, job in enumerate(self.jobs) if job.choice == 0]
        finished = self._finished.values()
        prompt = sum(len(self.jobs[index].prompt) for index in firsts)
        completion = sum(each.completion_tokens for each in finished)
        details = {"reasoning_tokens": sum(each.reasoning_tokens for each in finished)}
        if self._request.prediction:
            details["accepted_prediction_tokens"] = sum(each.predicted[0] for each in finished)
            details["rejected_prediction_tokens"] = sum(each.predicted[1] for each in finished)
        return {
            "prompt_tokens": prompt,
            "completion_tokens": completion,
            "total_tokens": prompt + completion,
            "prompt_tokens_details": {"cached_tokens": sum(self._finished[i].cached_tokens for i in firsts)},
            "completion_tokens_details": details,
            "forward_passes": sum(each.forward_passes for each in finished),
        }

    def _report(self) -> Json:
        if self._prepared is None:
            return {}
        report: Json = {
            "backend": self._prepared.backend,
            "checked_on_text": list(self._prepared.checked_on_text),
            "repairs": sum(each.repairs for each in self._finished.values()),
        }
        if self._prepared.fallback_reason:
            report["fallback_reason"] = self._prepared.fallback_reason
        if self._prepared.kept_in_order:
            report["kept_in_order"] = self._prepared.kept_in_order
        if any(each.steered for each in self._finished.values()):
            report["steered"] = True
        if any(each.unchecked for each in self._finished.values()):
            report["unchecked"] = True
        report |= describe_documents(self._finished, self.origins, self.jobs[0])
        return {"structured_output": report | self.notes}
