"""The conformance kit for platforms. It runs offline, on tiny models with random weights."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, ClassVar

import numpy as np
import pytest
from attrs import evolve, frozen
from numpy.typing import NDArray

from socore.platform import Checkpoint, ConfigError, Draw, EngineArgs, Pick, Runner
from socore.testing import Chunk, Plugin, load_plugin, make_batch, read_options

from .tiny_models import CONTEXT, EXTENDED_FAMILIES, FAMILIES, VOCAB_SIZE, TinyModel

_Row = NDArray[np.float64]

_SETTINGS: dict[str, Any] = {
    "max_model_len": 48,
    "max_num_seqs": 4,
    "max_num_batched_tokens": 32,
    "block_size": 16,
    "kv_cache_memory_bytes": 2**20,
}
_EVERY_TOKEN = range(VOCAB_SIZE)
_MASKS: list[Collection[int]] = [
    {0},
    {31, 32, 63, VOCAB_SIZE - 1},  # the sign bit, both ends of a word, and the last word
    _EVERY_TOKEN,
    range(1, VOCAB_SIZE, 2),
    range(100, 140),
    {5, 150},
]


@frozen
class _Loaded:
    plugin: Plugin
    model: TinyModel
    runner: Runner

    def step(
        self, chunks: Sequence[Chunk], draws: Sequence[Draw], allowed: Sequence[Collection[int]] | None = None
    ) -> list[Pick]:
        handle = self.runner.forward(make_batch(chunks, self.runner.limits.block_size))
        if not draws:
            return []
        picks = self.runner.sample(handle, None if allowed is None else _pack(allowed), draws)
        assert len(picks) == len(draws), "there is one pick for each draw"
        return picks

    def draw(self, draws: Sequence[Draw], allowed: Sequence[Collection[int]] | None = None) -> list[Pick]:
        """Make each draw from the same logits: those of `logits()`."""
        picks, size = [], min(self.runner.limits.sequences, self.runner.limits.logit_rows)
        for at in range(0, len(draws), size):
            part = draws[at : at + size]
            chunks = [Chunk([7], [block]) for block in range(len(part))]
            picks += self.step(chunks, part, allowed and allowed[at : at + size])
        return picks

    def logits(self) -> _Row:
        row: _Row = self.model.logits([7])[0]
        return row

    def tables(self, count: int) -> list[list[int]]:
        """Block tables for whole contexts, out of order, beginning with the pool's last block."""
        limits = self.runner.limits
        each = -(-limits.context // limits.block_size)
        blocks = [limits.blocks - 1, *np.random.default_rng(0).permutation(count * each - 1).tolist()]
        return [blocks[index * each : (index + 1) * each] for index in range(count)]


class PlatformConformance:
    """Subclass this under a name that begins with `Test`, and give it a `plugin` fixture: your module.

    A platform may leave any family but Llama to the next one. Masks are tested if it says that it
    supports structured output, and each of the runner's `features` if it is declared.
    """

    tolerance: ClassVar[float] = 0.03
    """How far a log-probability may lie from float32's. This suits float16; bfloat16 needs about 0.3."""
    settings: ClassVar[Mapping[str, Any]] = {}
    """`EngineArgs` to test under, such as `dtype`."""
    options: ClassVar[Mapping[str, Any]] = {}
    """The platform's own options."""

    def convert(self, checkpoint: Checkpoint) -> Checkpoint:
        """Override this to turn a tiny model in Hugging Face's format into the platform's own."""
        return checkpoint

    @pytest.fixture(scope="class")
    @classmethod
    def _tiny(cls, tmp_path_factory: pytest.TempPathFactory) -> Callable[[str], TinyModel]:
        return cache(lambda family: TinyModel(tmp_path_factory.mktemp(family), family))

    @pytest.fixture(scope="class")
    @classmethod
    def _runners(cls) -> Iterator[dict[str, Runner | None]]:
        runners: dict[str, Runner | None] = {}
        yield runners
        for runner in filter(None, runners.values()):
            runner.close()

    @pytest.fixture
    def _platform(self, plugin: object) -> Plugin:
        return load_plugin(plugin)

    @pytest.fixture
    def _load(
        self, _platform: Plugin, _tiny: Callable[[str], TinyModel], _runners: dict[str, Runner | None]
    ) -> Callable[[str], _Loaded]:
        def load(family: str) -> _Loaded:
            if family in EXTENDED_FAMILIES and f"family:{family}" not in _platform.description.abilities:
                pytest.skip(f"the platform does not declare {family}")
            if family not in _runners:
                _runners[family] = self._make_runner(_platform, _tiny(family).checkpoint)
            if (runner := _runners[family]) is None:
                assert family != "llama", "make_runner returned None for a plain Llama model"
                pytest.skip(f"the platform leaves {family} to the next one")
            return _Loaded(_platform, _tiny(family), runner)

        return load

    @pytest.fixture
    def _llama(self, _load: Callable[[str], _Loaded]) -> _Loaded:
        return _load("llama")

    @pytest.fixture(params=["llama", "gemma4", "lfm2", "qwen3_5"])
    def _each_cache(self, _load: Callable[[str], _Loaded], request: pytest.FixtureRequest) -> _Loaded:
        """A model for each way of keeping history: own KV, shared KV, convolutions and delta states."""
        return _load(request.param)

    @pytest.fixture
    def _masking(self, _llama: _Loaded) -> _Loaded:
        if not _llama.plugin.call("supports_structured_output", runner=_llama.runner):
            pytest.skip("the platform does not claim to support structured output")
        return _llama

    def _make_runner(self, plugin: Plugin, checkpoint: Checkpoint, **settings: Any) -> Runner | None:
        args = EngineArgs(model=checkpoint.name, **{**_SETTINGS, **self.settings, **settings})
        options = read_options(plugin, self.options)
        checkpoint = evolve(self.convert(checkpoint), abilities=plugin.description.abilities)
        runner: Runner | None = plugin.call("make_runner", checkpoint=checkpoint, args=args, options=options)
        return runner

    def _check_step(self, loaded: _Loaded, *chunks: Chunk) -> None:
        rows = [row for c in chunks for row in loaded.model.logits(c.tokens)[len(c.tokens) - c.rows :]]
        for pick, row in zip(loaded.step(chunks, [Draw(logprobs=20)] * len(rows)), rows, strict=True):
            self._check_pick(pick, row, top=20)

    def _check_pick(self, pick: Pick, logits: _Row, *, top: int, token: int | None = None) -> None:
        """Compare a greedy pick with the expected logits, in which masked tokens are -inf."""
        expected = logits - np.logaddexp.reduce(logits)
        best = np.sort(expected[np.isfinite(expected)])[::-1]

        def close(values: Any) -> Any:
            return pytest.approx(values, abs=self.tolerance)

        if token is None:
            assert expected[pick.token] == close(best[0]), f"token {pick.token} is not the likeliest"
        else:
            assert pick.token == token, "`Draw.token` was not picked"
        assert pick.logprob == close(expected[pick.token]), "the pick's log-probability is wrong"
        assert [logprob for _, logprob in pick.top] == close(best[:top].tolist()), "`top` has wrong values"
        assert [expected[id_] for id_, _ in pick.top] == close(best[:top].tolist()), "`top` has wrong tokens"

    def test_loads_as_a_platform(self, _platform: Plugin) -> None:
        assert (_platform.kind, _platform.status) == ("platform", "ok"), _platform.reason

    def test_limits_follow_the_settings(self, _llama: _Loaded) -> None:
        limits, args = _llama.runner.limits, EngineArgs(**{**_SETTINGS, **self.settings})
        assert (limits.context, limits.block_size) == (args.max_model_len, args.block_size)
        assert 0 < limits.sequences <= args.max_num_seqs
        assert 0 < limits.tokens <= (args.max_num_batched_tokens or limits.tokens)
        assert limits.logit_rows >= limits.sequences, "each sequence needs a row of logits"
        assert limits.blocks * limits.block_size >= limits.context, "the cache holds one whole sequence"

    def test_refuses_a_context_that_the_model_lacks(self, _llama: _Loaded) -> None:
        with pytest.raises(ConfigError, match=r"max.model.len"):
            self._make_runner(_llama.plugin, _llama.model.checkpoint, max_model_len=CONTEXT + 1)

    def test_serves_no_unknown_architecture(self, _llama: _Loaded) -> None:
        config = {**_llama.model.checkpoint.config, "model_type": "novel", "architectures": ["NovelModel"]}
        checkpoint = evolve(_llama.model.checkpoint, config=config)
        try:
            assert self._make_runner(_llama.plugin, checkpoint) is None
        except ConfigError as error:
            assert "NovelModel" in str(error), "the refusal names the architecture"

    @pytest.mark.parametrize("family", [*FAMILIES, *EXTENDED_FAMILIES])
    def test_ragged_steps_match_transformers(self, _load: Callable[[str], _Loaded], family: str) -> None:
        loaded = _load(family)
        (a, b, c), (in_a, in_b, in_c) = _texts(3), loaded.tables(3)
        self._check_step(loaded, Chunk(a[:21], in_a, rows=0))
        self._check_step(loaded, Chunk(b[:5], in_b), Chunk(a[:35], in_a, 21), Chunk(c[:1], in_c))
        self._check_step(loaded, Chunk(a[:36], in_a, 35), Chunk(c[:19], in_c, 1, 0), Chunk(b[:7], in_b, 5, 2))
        self._check_step(loaded, Chunk(c[:20], in_c, 19))

    def test_sequences_share_a_prefix(self, _each_cache: _Loaded) -> None:
        (a, b), (in_a, in_b), size = _texts(2), _each_cache.tables(2), _each_cache.runner.limits.block_size
        b[:size], in_b[0] = a[:size], in_a[0]
        self._check_step(_each_cache, Chunk(a[: size + 2], in_a))
        self._check_step(_each_cache, Chunk(b[: size + 5], in_b, size), Chunk(a[: size + 3], in_a, size + 2))

    def test_blocks_are_copied_first_and_in_order(self, _each_cache: _Loaded) -> None:
        runner, size = _each_cache.runner, _each_cache.runner.limits.block_size
        if "copies" not in runner.features:
            pytest.skip("the runner does not declare `copies`")
        (a, b), (in_a, in_b) = _texts(2), _each_cache.tables(2)
        _each_cache.step([Chunk(a[: size - 1], in_a, rows=0)], [])
        batch = make_batch([Chunk(b[:size], in_a, rows=0), Chunk(a[:size], in_b, size - 1)], size)
        handle = runner.forward(evolve(batch, copies=[(in_a[0], in_a[1]), (in_a[1], in_b[0])]))
        (pick,) = runner.sample(handle, None, [Draw(logprobs=20)])
        self._check_pick(pick, _each_cache.model.logits(a[:size])[-1], top=20)

    def test_rejected_tokens_leave_no_trace(self, _each_cache: _Loaded) -> None:
        (a, b), (table,) = _texts(2), _each_cache.tables(1)
        self._check_step(_each_cache, Chunk(a[:20], table))
        self._check_step(_each_cache, Chunk(a[:14] + b[:1], table, 14))
        self._check_step(_each_cache, Chunk(a[:14] + b[:5], table, 15))
        self._check_step(_each_cache, Chunk(b[:2], table))

    def test_steps_at_the_limits(self, _each_cache: _Loaded) -> None:
        limits = _each_cache.runner.limits
        texts, tables = _texts(limits.sequences), _each_cache.tables(limits.sequences)
        counts = [len(part) for part in np.array_split(range(limits.tokens), limits.sequences)]
        rows = [len(part) for part in np.array_split(range(limits.logit_rows), limits.sequences)]
        sequences = zip(texts, tables, counts, rows, strict=True)
        self._check_step(
            _each_cache, *(Chunk(text[:n], table, 0, min(n, r)) for text, table, n, r in sequences)
        )
        for start in range(counts[0], limits.context, limits.tokens):
            end = min(start + limits.tokens, limits.context)
            self._check_step(_each_cache, Chunk(texts[0][:end], tables[0], start))

    def test_greedy_draws(self, _llama: _Loaded) -> None:
        logits = _llama.logits()
        unlikely = int(logits.argmin())
        draws = [
            Draw(),
            Draw(logprobs=0),
            Draw(logprobs=3, token=unlikely),
            Draw(top_k=2, top_p=0.5, uniform=0.9),
        ]
        plain, scored, given, truncated = _llama.draw(draws)
        assert plain == truncated == Pick(scored.token), "no log-probability comes unasked"
        self._check_pick(scored, logits, top=0)
        self._check_pick(given, logits, top=3, token=unlikely)

    def test_penalty_comes_before_bias(self, _llama: _Loaded) -> None:
        logits = _llama.logits()
        best, worst = int(logits.argmax()), int(logits.argmin())
        draw = Draw(repetition_penalty=1.5, repeated={best, worst}, bias={worst: 9.0, 3: -100.0}, logprobs=20)
        adjusted = logits.copy()
        adjusted[[best, worst]] *= [1 / 1.5, 1.5]
        adjusted[[worst, 3]] += [9, -100]
        changed, beside = _llama.draw([evolve(draw, token=worst), Draw(logprobs=20)])
        self._check_pick(changed, adjusted, top=20, token=worst)
        self._check_pick(beside, logits, top=20)

    def test_random_draws(self, _llama: _Loaded) -> None:
        self._check_random_draws(_llama, None)

    def test_masks_come_before_log_probabilities(self, _masking: _Loaded) -> None:
        logits = _masking.logits()
        for pick, allowed in zip(
            _masking.draw([Draw(logprobs=5)] * len(_MASKS), _MASKS), _MASKS, strict=True
        ):
            self._check_pick(pick, np.where(np.isin(_EVERY_TOKEN, list(allowed)), logits, -np.inf), top=5)

    def test_nothing_lifts_a_mask(self, _masking: _Loaded) -> None:
        pushed = Draw(bias={4: 100.0})
        hot = Draw(temperature=100.0)
        for draw in (Draw(), pushed, hot, evolve(hot, uniform=1 - 1e-12), evolve(pushed, temperature=1e-30)):
            for pick, allowed in zip(_masking.draw([draw] * 4, _MASKS[:4]), _MASKS, strict=False):
                assert pick.token in allowed, f"{draw} picked the masked token {pick.token}"

    def test_random_draws_under_a_mask(self, _masking: _Loaded) -> None:
        self._check_random_draws(_masking, range(1, VOCAB_SIZE, 2))

    def test_sampling_again(self, _llama: _Loaded) -> None:
        runner = _llama.runner
        if "resample" not in runner.features:
            pytest.skip("the runner does not declare `resample`")
        masks = _llama.plugin.call("supports_structured_output", runner=runner)
        logits, rows = _llama.logits(), min(2, runner.limits.sequences)
        best = int(logits.argmax())
        handle = runner.forward(
            make_batch([Chunk([7], [row]) for row in range(rows)], runner.limits.block_size)
        )
        pushed = Draw(bias={best: -50.0}, repetition_penalty=2.0, repeated=_EVERY_TOKEN, temperature=0.5)
        for allowed in (_MASKS[1], _MASKS[4], _EVERY_TOKEN) if masks else (_EVERY_TOKEN,):
            packed = None if allowed is _EVERY_TOKEN else _pack([allowed] * rows)
            expected = np.where(np.isin(_EVERY_TOKEN, list(allowed)), logits, -np.inf)
            for _ in range(2):
                for pick in runner.sample(handle, packed, [Draw(logprobs=3)] * rows):
                    self._check_pick(pick, expected, top=3)
                runner.sample(handle, packed, [pushed] * rows)

    def _check_random_draws(self, loaded: _Loaded, allowed: Collection[int] | None) -> None:
        """Aim `uniform` into a token's share, as the platform's own log-probabilities give it."""
        tokens = sorted(np.argsort(-loaded.logits())[:20].tolist())
        # A bias confines the draws to tokens that `top` reports, on a platform without masks too.
        base = Draw(bias=dict.fromkeys(set(_EVERY_TOKEN) - set(tokens), -100.0))
        (reported,) = loaded.draw([evolve(base, logprobs=20)], [allowed] if allowed else None)
        logprobs = dict(sorted(reported.top))
        cases = [
            (evolve(draw, uniform=uniform), token)
            for draw in (
                evolve(base, temperature=1.0),
                evolve(base, temperature=0.6, top_k=4),
                evolve(base, temperature=1.3, top_p=0.6),
                evolve(base, temperature=0.8, min_p=0.4),
                evolve(base, temperature=1.5, min_p=0.1, top_k=7, top_p=0.7),
                evolve(base, temperature=1.0, top_p=1e-6),
            )
            for token, uniform in _aims(logprobs, draw)
        ]
        picks = loaded.draw([draw for draw, _ in cases], [allowed] * len(cases) if allowed else None)
        assert [pick.token for pick in picks] == [token for _, token in cases], "see `Draw` for the order"


def _aims(logprobs: Mapping[int, float], draw: Draw) -> list[tuple[int, float]]:
    """The first and last tokens that `draw` may pick, each with a `uniform` that picks it."""
    weights = {token: float(np.exp(logprob / draw.temperature)) for token, logprob in logprobs.items()}
    ranked = sorted(weights, key=lambda token: -weights[token])
    ranked = [token for token in ranked if weights[token] >= max(draw.min_p, 1e-6) * weights[ranked[0]]]
    ranked = ranked[: draw.top_k or None]
    shares = np.cumsum([weights[token] for token in ranked])
    kept = sorted(ranked[: int(np.searchsorted(shares / shares[-1], draw.top_p)) + 1])
    edges = np.append(0, np.cumsum([weights[token] for token in kept]))
    # Near the inner edges, where a token that was wrongly kept or cut moves the pick.
    uniforms = (0.1 * edges[0] + 0.9 * edges[1], 0.9 * edges[-2] + 0.1 * edges[-1])
    return [(kept[0], float(uniforms[0] / edges[-1])), (kept[-1], float(uniforms[1] / edges[-1]))]


def _texts(count: int) -> list[list[int]]:
    texts: list[list[int]] = np.random.default_rng(1).integers(VOCAB_SIZE, size=(count, CONTEXT)).tolist()
    return texts


def _pack(allowed: Sequence[Collection[int]]) -> NDArray[np.int32]:
    bits = np.zeros((len(allowed), -(-VOCAB_SIZE // 32) * 32), np.uint8)
    for row, tokens in zip(bits, allowed, strict=True):
        # A row with no constraint has every bit set, those past the vocabulary too.
        row[slice(None) if tokens is _EVERY_TOKEN else list(tokens)] = 1
    return np.packbits(bits, axis=1, bitorder="little").view(np.int32)
