"""What /metrics reports. Where vLLM has the same metric, it has vLLM's name, for existing dashboards."""

from collections.abc import Callable, Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from socore._constraints.compiling.compiler import CompileEvent
from socore._engine.messages import Finished, Stats

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300)

# For each field of `Stats`, its metric.
_GAUGES = {
    "waiting": ("vllm:num_requests_waiting", "Sequences that wait for the engine."),
    "running": ("vllm:num_requests_running", "Sequences that the engine is running."),
    "kv_usage": ("vllm:kv_cache_usage_perc", "The share of KV blocks that sequences hold, from 0 to 1."),
}
_COUNTERS = {
    "preemptions": ("vllm:num_preemptions", "Sequences set back because the KV cache was full."),
    "steps": ("core_steps", "Batched forward passes."),
    "forced_tokens": ("core_forced_tokens", "Tokens that a constraint left no choice of."),
    "drafted_tokens": ("core_drafted_tokens", "Tokens guessed ahead of the model."),
    "accepted_tokens": ("core_accepted_tokens", "Drafted tokens that the model confirmed."),
    "mask_seconds": ("core_mask_seconds", "Time spent filling masks."),
}


class Metrics:
    """Every label value comes from the configuration or from a fixed list, never from a request."""

    def __init__(self, model_name: str) -> None:
        self._model_name = model_name
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        self._prompt_tokens = self._counter("vllm:prompt_tokens", "Prompt tokens of finished sequences.")
        self._generated = self._counter("vllm:generation_tokens", "Tokens that finished sequences wrote.")
        self._cached_tokens = self._counter("vllm:prefix_cache_hits", "Prompt tokens found in the cache.")
        self._looked_up = self._counter("vllm:prefix_cache_queries", "Prompt tokens looked for in the cache.")
        self._finished = self._counter("vllm:request_success", "Finished sequences.", "finished_reason")
        self._first_token = self._histogram("vllm:time_to_first_token_seconds", "Arrival to first token.")
        self._token_time = self._histogram(
            "vllm:request_time_per_output_token_seconds", "A sequence's mean time for each later token."
        )
        self._latency = self._histogram("vllm:e2e_request_latency_seconds", "Arrival to last token.")
        self._replies = self._counter("core_http_requests", "Requests that have ended.", "route", "status")
        self._compile_time = self._histogram("core_compile_seconds", "Time to compile.", "backend")
        self._cache_hits = self._counter("core_compile_cache_hits", "Constraints found compiled.", "backend")
        self._fallbacks = self._counter("core_fallbacks", "Constraints taken over from another.", "backend")
        self._refusals = self._counter("core_refusals", "Constraints refused.", "backend")
        self._repairs = self._counter("core_repairs", "Values that failed a check and were drawn again.")

    def observe_engine(self, stats: Callable[[], Stats]) -> None:
        self._registry.register(_EngineCollector(self._model_name, stats))

    def render(self) -> bytes:
        return generate_latest(self._registry)

    def replied(self, route: str, status: int) -> None:
        self._replies.labels(self._model_name, route, status).inc()

    def compiled(self, event: CompileEvent) -> None:
        labels = (self._model_name, event.backend or "none")
        if event.outcome == "compiled":
            self._compile_time.labels(*labels).observe(event.seconds)
        else:
            (self._cache_hits if event.outcome == "cached" else self._refusals).labels(*labels).inc()
        if event.fallback:
            self._fallbacks.labels(*labels).inc()

    def finished(self, event: Finished, prompt_tokens: int, arrived: float, now: float) -> None:
        model = self._model_name
        self._prompt_tokens.inc(prompt_tokens)
        self._generated.inc(event.completion_tokens)
        self._cached_tokens.inc(event.cached_tokens)
        self._looked_up.inc(prompt_tokens)
        self._repairs.inc(event.repairs)
        self._finished.labels(model, event.reason).inc()
        self._latency.labels(model).observe(now - arrived)
        if event.first_token_at is not None:
            self._first_token.labels(model).observe(event.first_token_at - arrived)
            if event.completion_tokens > 1:
                pace = (now - event.first_token_at) / (event.completion_tokens - 1)
                self._token_time.labels(model).observe(pace)

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        """One with no labels but the model's comes bound to it, and so is reported from the start."""
        counter = Counter(name, meaning, ("model_name", *labels), registry=self._registry)
        return counter if labels else counter.labels(self._model_name)

    def _histogram(self, name: str, meaning: str, *labels: str) -> Histogram:
        return Histogram(name, meaning, ("model_name", *labels), registry=self._registry, buckets=_SECONDS)


class _EngineCollector(Collector):
    """Reads the engine's own figures when scraped, so that the step loop pays nothing for metrics."""

    def __init__(self, model_name: str, stats: Callable[[], Stats]) -> None:
        self._model_name = model_name
        self._stats = stats

    def collect(self) -> Iterator[Metric]:
        stats = self._stats()
        for field, (name, meaning) in (_GAUGES | _COUNTERS).items():
            kind = GaugeMetricFamily if field in _GAUGES else CounterMetricFamily
            family = kind(name, meaning, labels=["model_name"])
            family.add_metric([self._model_name], getattr(stats, field))
            yield family
