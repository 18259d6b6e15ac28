"""vLLM's flags that have no setting here. Each is accepted at the values at which it changes nothing."""

from typing import Any

from attrs import frozen

from socore._config.kinds import Boolean, Integer, Number, Text, ValueType, read_as
from socore._errors import ConfigError


@frozen
class NoOpFlag:
    kind: ValueType
    values: tuple[object, ...] | None
    """None means any."""
    fact: str
    """What the server does, whatever the flag says."""
    short: str | None = None
    agrees_with: tuple[str, object] | None = None
    """A setting and its value, without which `fact` would not hold."""

    def check(self, value: Any, place: str) -> None:
        value = read_as(self.kind, value, place)
        if self.values is not None and value not in self.values:
            raise ConfigError(
                f"{place} {_shown(value)} is not supported: {self.fact}. It can only be {self.accepted}."
            )

    @property
    def accepted(self) -> str:
        return "any" if self.values is None else " or ".join(map(_shown, self.values))


def _shown(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value).removesuffix(".0")


_BOOLEAN, _COUNT, _NAME = Boolean(), Integer(), Text("NAME")
_GIBIBYTES = Number("GIB", zero_allowed=True)
_ONE_DEVICE = "a model runs on one device"
_GENERATES = "the server only generates text"
_NO_BODIES = "request bodies are logged only under --log-requests"

NO_OP_FLAGS = {
    "pipeline_parallel_size": NoOpFlag(_COUNT, (1,), _ONE_DEVICE, "-pp"),
    "data_parallel_size": NoOpFlag(_COUNT, (1,), _ONE_DEVICE, "-dp"),
    "decode_context_parallel_size": NoOpFlag(_COUNT, (1,), _ONE_DEVICE),
    "distributed_executor_backend": NoOpFlag(_NAME, ("mp", "uni"), _ONE_DEVICE),
    "enable_expert_parallel": NoOpFlag(_BOOLEAN, None, _ONE_DEVICE),
    "disable_custom_all_reduce": NoOpFlag(_BOOLEAN, None, _ONE_DEVICE),
    "device": NoOpFlag(_NAME, ("auto",), "--platform chooses the device"),
    "cpu_offload_gb": NoOpFlag(_GIBIBYTES, (0,), "weights are not offloaded"),
    "swap_space": NoOpFlag(_GIBIBYTES, None, "a preempted sequence is computed again, not swapped"),
    "kv_cache_dtype": NoOpFlag(_NAME, ("auto",), "the platform chooses the type of the KV cache"),
    "calculate_kv_scales": NoOpFlag(_BOOLEAN, (False,), "the KV cache has no scales"),
    "enable_chunked_prefill": NoOpFlag(_BOOLEAN, (True,), "long prompts are always computed in chunks"),
    "num_scheduler_steps": NoOpFlag(_COUNT, (1,), "each step is scheduled"),
    "scheduling_policy": NoOpFlag(
        _NAME, ("priority",), "requests go by `priority`, and then share steps fairly"
    ),
    "use_v2_block_manager": NoOpFlag(_BOOLEAN, None, "there is one block manager"),
    "disable_cascade_attn": NoOpFlag(_BOOLEAN, None, "the platform chooses how attention is computed"),
    "disable_sliding_window": NoOpFlag(_BOOLEAN, (False,), "a model's window always applies"),
    "enable_sleep_mode": NoOpFlag(_BOOLEAN, (False,), "there is no sleep mode"),
    "runner": NoOpFlag(_NAME, ("auto", "generate"), _GENERATES),
    "convert": NoOpFlag(_NAME, ("auto", "none"), _GENERATES),
    "model_impl": NoOpFlag(_NAME, ("auto",), "the platform chooses the model's code"),
    "load_format": NoOpFlag(_NAME, ("auto", "safetensors"), "a Hugging Face model is read from safetensors"),
    "config_format": NoOpFlag(_NAME, ("auto", "hf"), "a model is described by its config.json"),
    "tokenizer_mode": NoOpFlag(_NAME, ("auto", "hf"), "Hugging Face's fast tokenizer is always used"),
    "skip_tokenizer_init": NoOpFlag(_BOOLEAN, (False,), "the tokenizer is always loaded"),
    "chat_template_content_format": NoOpFlag(_NAME, ("auto",), "the server shapes content for the template"),
    "response_role": NoOpFlag(_NAME, ("assistant",), "replies are the assistant's"),
    "max_logprobs": NoOpFlag(_COUNT, (20,), "a token may have 20 alternatives"),
    "api_server_count": NoOpFlag(_COUNT, (1,), "one process serves HTTP"),
    "disable_frontend_multiprocessing": NoOpFlag(
        _BOOLEAN, None, "one process serves HTTP and runs the model"
    ),
    "enable_prompt_tokens_details": NoOpFlag(_BOOLEAN, (True,), "`usage` always counts cached tokens"),
    "enable_request_id_headers": NoOpFlag(_BOOLEAN, (True,), "every reply has X-Request-Id"),
    "disable_log_requests": NoOpFlag(_BOOLEAN, (True,), _NO_BODIES, agrees_with=("log_requests", False)),
    "enable_log_requests": NoOpFlag(_BOOLEAN, (False,), _NO_BODIES, agrees_with=("log_requests", False)),
    "disable_log_stats": NoOpFlag(_BOOLEAN, (True,), "statistics are in /metrics, not in the log"),
    "uvicorn_log_level": NoOpFlag(_NAME, ("info",), "--log-level chooses what is logged"),
}
