"""The only definition of each setting: its name, its default, what it takes and what it does."""

import hashlib
from collections.abc import Mapping
from typing import Any, Literal, Self, TypeAlias, get_args

from attrs import frozen

from socore._config.fields import setting, settings_of
from socore._config.kinds import Boolean, Integer, Number, Object, OneOf, PluginOptions, Section, Text, Texts
from socore._config.resolve import dict_entries, resolve
from socore._config.sources import environment_entries
from socore._errors import ConfigError

MODEL = "Model"
SCHEDULING = "Memory and scheduling"
PLATFORM = "Platform"
CHAT = "Chat and tools"
IMAGES = "Images"
STRUCTURED = "Structured output"
HTTP = "HTTP"
LIMITS = "Request limits"

KeyOrder: TypeAlias = Literal["required", "schema", "any"]
OnOverride: TypeAlias = Literal["auto", "report", "omit", "error"]

BOOLEAN = Boolean()
COUNT = Integer()
BYTES = Integer(metavar="BYTES")


class _Settings:
    __slots__ = ()

    @classmethod
    def from_dict(cls, settings: Mapping[str, Any]) -> Self:
        """Build from keys in any spelling that the YAML file takes. An unknown key is a ConfigError."""
        return cls(**resolve([cls], dict_entries(settings)))

    def to_dict(self) -> dict[str, Any]:
        """Return every value as JSON data, with secrets masked, for a log."""
        described = {}
        for name, about in settings_of(type(self)).items():
            value = getattr(self, name)
            if isinstance(value, _Settings):
                value = value.to_dict()
            elif isinstance(value, Mapping):
                value = dict(value)
            elif isinstance(value, tuple):
                value = ["***" if about.secret else item for item in value]
            described[name] = value
        return described


@frozen(kw_only=True)
class StructuredOutputsConfig(_Settings):
    """How constraints are enforced. Values may be given as text, as on the command line."""

    backend: str = setting(
        STRUCTURED,
        "auto",
        Text("NAME"),
        "The grammar backend to try first. `auto` goes by the priorities of the installed ones.",
    )
    disable_fallback: bool = setting(
        STRUCTURED,
        False,
        BOOLEAN,
        "Refuse what the chosen backend cannot enforce, instead of trying another.",
    )
    disable_any_whitespace: bool = setting(
        STRUCTURED, False, BOOLEAN, 'Write JSON on one line, with `", "` and `": "` as separators.'
    )
    disable_additional_properties: bool = setting(
        STRUCTURED,
        True,
        BOOLEAN,
        "Write only the listed keys of an object whose schema says nothing of other keys.",
    )
    key_order: KeyOrder = setting(  # noqa: RUF009
        STRUCTURED,
        "required",
        OneOf(get_args(KeyOrder)),
        "Which keys keep the schema's order: the `required` ones, all (`schema`) or none (`any`).",
    )
    on_override: OnOverride = setting(  # noqa: RUF009
        STRUCTURED,
        "auto",
        OneOf(get_args(OnOverride)),
        "For a value that cannot fit: `auto` refuses the request if another value would mislead, `report` "
        "always answers, `omit` leaves the value out too, and `error` refuses any change.",
    )
    locale: str | None = setting(
        STRUCTURED, None, Text("TAG"), "How numbers and dates with two readings are read, such as `de-DE`."
    )
    reasoning_parser: str | None = setting(
        STRUCTURED,
        None,
        Text("NAME"),
        "The format of the model's thinking, such as `qwen3`, or `auto`. A constraint starts after it.",
    )
    enable_in_reasoning: bool = setting(
        STRUCTURED, False, BOOLEAN, "Apply the constraint from the first token, even to a model that thinks."
    )
    backend_options: Mapping[str, Mapping[str, Any]] = setting(
        STRUCTURED, {}, PluginOptions(), "Options by backend name. `core plugins show NAME` lists them."
    )
    text_checks: bool | None = setting(
        STRUCTURED,
        None,
        BOOLEAN,
        "Check on the text the keywords that no grammar enforces; when off, such schemas are refused. "
        "Unset, it is on unless `disable_fallback` is.",
    )
    max_repairs: int = setting(
        STRUCTURED, 16, Integer(0), "How often one reply may roll back a value that failed its check."
    )
    finish_within_budget: bool = setting(
        STRUCTURED, False, BOOLEAN, "Steer to the shortest valid ending as `max_tokens` nears."
    )
    show_schema: bool | None = setting(
        STRUCTURED,
        None,
        BOOLEAN,
        "Put the whole schema into the chat prompt, or nothing of it. By default the model is shown the "
        "descriptions and options that the prompt lacks.",
    )
    max_whitespace: int = setting(STRUCTURED, 32, COUNT, "The longest run of whitespace between JSON tokens.")
    max_constraint_size: int = setting(
        STRUCTURED, 2**20, BYTES, "The size of the largest schema, regex or grammar."
    )
    compile_timeout: float = setting(
        STRUCTURED, 10.0, Number("SECONDS"), "How long one constraint may take to compile."
    )
    compile_memory: int = setting(STRUCTURED, 2**31, BYTES, "The memory that one compile may take.")
    compile_workers: int = setting(STRUCTURED, 2, COUNT, "How many processes may compile at once.")
    compile_cache_size: int = setting(
        STRUCTURED, 2**27, Integer(0, metavar="BYTES"), "The memory kept for compiled constraints."
    )


@frozen(kw_only=True)
class EngineArgs(_Settings):
    """The model, its scheduling and its structured output. Values may be given as text, as in flags."""

    model: str = setting(
        MODEL,
        "HuggingFaceTB/SmolLM2-360M-Instruct",
        Text("MODEL"),
        "A Hugging Face name, a folder or a GGUF file.",
    )
    tokenizer: str | None = setting(
        MODEL, None, Text("MODEL"), "Take the tokenizer from this name or folder instead of the model's."
    )
    revision: str | None = setting(MODEL, None, Text("REF"), "The branch, tag or commit of the model.")
    download_dir: str | None = setting(
        MODEL, None, Text("DIR"), "Where downloads are kept, instead of the Hugging Face cache."
    )
    trust_remote_code: bool = setting(MODEL, False, BOOLEAN, "Run Python code that comes with the model.")
    dtype: str = setting(
        MODEL,
        "auto",
        OneOf(("auto", "float32", "float16", "bfloat16"), {"float": "float32", "half": "float16"}),
        "The type of the weights. `half` and `float` are accepted too.",
    )
    quantization: str | None = setting(
        MODEL, None, OneOf(("int8",)), "Quantise the weights as they load. This changes outputs.", short="-q"
    )
    max_model_len: int | None = setting(
        MODEL,
        None,
        COUNT,
        "The most tokens in one prompt and its output. Unset or -1, as many as the model and memory allow.",
        unset_by=("-1",),
    )
    hf_overrides: Mapping[str, Any] = setting(
        MODEL, {}, Object(), "Values to use in place of those in the model's `config.json`."
    )
    generation_config: str = setting(
        MODEL,
        "auto",
        Text("SOURCE"),
        "Where sampling defaults come from: the model (`auto`), nowhere (`vllm`), or a folder's "
        "`generation_config.json`.",
    )
    task: tuple[str, ...] = setting(
        MODEL, (), Texts("FOLDER"), "Tasks that `core learn` wrote. A request gives one's name as `model`."
    )
    seed: int | None = setting(MODEL, None, Integer(None), "Seeds the requests that bring no seed.")

    max_num_seqs: int = setting(SCHEDULING, 64, COUNT, "The most sequences in one step.")
    max_num_batched_tokens: int | None = setting(
        SCHEDULING, None, COUNT, "The most tokens in one step. Unset, the platform decides."
    )
    gpu_memory_utilization: float = setting(
        SCHEDULING, 0.9, Number("SHARE", high=1), "The share of a GPU's memory for weights and KV cache."
    )
    kv_cache_memory_bytes: int | None = setting(
        SCHEDULING, None, BYTES, "The size of the KV cache. Unset, the platform decides."
    )
    block_size: int = setting(SCHEDULING, 16, COUNT, "Tokens in one KV block.")
    enable_prefix_caching: bool = setting(
        SCHEDULING, True, BOOLEAN, "Reuse the KV blocks of prompts that begin alike."
    )
    enable_speculation: bool = setting(
        SCHEDULING, True, BOOLEAN, "Draft tokens from the grammar and the prompt. This changes no output."
    )

    platform: str = setting(
        PLATFORM, "auto", Text("NAME"), "Where the model runs. `auto` takes the best device that is present."
    )
    platform_options: Mapping[str, Mapping[str, Any]] = setting(
        PLATFORM, {}, PluginOptions(), "Options by platform name. `core plugins show NAME` lists them."
    )
    enforce_eager: bool = setting(PLATFORM, False, BOOLEAN, "Capture no CUDA graphs.")
    tensor_parallel_size: int = setting(
        PLATFORM, 1, COUNT, "Devices for one model. Only 1 is supported.", short="-tp"
    )

    enable_lora: bool = setting(PLATFORM, False, BOOLEAN, "Serve the adapters in `--lora-modules`.")
    lora_modules: tuple[str, ...] = setting(
        PLATFORM, (), Texts("NAME=PATH"), "LoRA adapters. A request chooses one by its name, in `model`."
    )

    chat_template: str | None = setting(
        CHAT, None, Text("FILE"), "A Jinja file, or a template itself, to use instead of the model's."
    )
    default_chat_template_kwargs: Mapping[str, Any] = setting(
        CHAT, {}, Object(), "Variables for the chat template. A request's `chat_template_kwargs` win."
    )
    tool_call_parser: str | None = setting(
        CHAT, None, Text("NAME"), "The format of tool calls, such as `hermes`. Unset, the template decides."
    )
    enable_auto_tool_choice: bool = setting(
        CHAT,
        True,
        BOOLEAN,
        'Let the model choose whether to call a tool. Off, `tool_choice: "auto"` is a 400.',
    )

    limit_mm_per_prompt: Mapping[str, Any] = setting(
        IMAGES, {}, Object(), 'The most images in one request, as `{"image": N}`. Unset, 16.'
    )
    mm_processor_kwargs: Mapping[str, Any] = setting(
        IMAGES, {}, Object(), "Settings for the model's image processor, such as its resolution."
    )

    structured_outputs_config: StructuredOutputsConfig = setting(  # noqa: RUF009
        STRUCTURED,
        StructuredOutputsConfig(),
        Section(StructuredOutputsConfig),
        "Several of the settings below as one object.",
    )

    def __attrs_post_init__(self) -> None:
        if self.tensor_parallel_size > 1:
            raise ConfigError(
                f"--tensor-parallel-size {self.tensor_parallel_size} is not supported: a model runs on one "
                "device. To use more devices, run one replica on each."
            )
        if self.lora_modules and not self.enable_lora:
            raise ConfigError("--lora-modules needs --enable-lora.")
        if len(self.adapters) < len(self.lora_modules) or not all((*self.adapters, *self.adapters.values())):
            raise ConfigError("--lora-modules takes NAME=PATH for each adapter, with a name of its own.")
        for kind, count in self.limit_mm_per_prompt.items():
            if type(count) is not int or count < 0 or (count and kind != "image"):
                raise ConfigError(
                    '--limit-mm-per-prompt takes {"image": N}, and 0 for any other kind of input.'
                )

    @property
    def max_images(self) -> int:
        """The most that one request may have."""
        return int(self.limit_mm_per_prompt.get("image", 16))

    @property
    def adapters(self) -> dict[str, str]:
        """The path of each LoRA adapter, by its name."""
        return {name: path for name, _, path in (each.partition("=") for each in self.lora_modules)}

    @property
    def tasks(self) -> list[str]:
        """Without the values that vLLM's launch scripts give the same flag."""
        return [path for path in self.task if path not in ("auto", "generate")]

    def fingerprint(self, name: str = "") -> str:
        """A digest of the settings that choose the weights, with those of the adapter `name` if it is one."""
        chosen = [self.model, self.revision, self.dtype, self.quantization, self.adapters.get(name)]
        return hashlib.sha256(repr(chosen).encode()).hexdigest()[:16]


@frozen(kw_only=True)
class FrontendArgs(_Settings):
    """The HTTP side of a server. Values may be given as text, as on the command line."""

    host: str = setting(HTTP, "127.0.0.1", Text("ADDRESS"), "The address to listen on.")
    port: int = setting(HTTP, 8000, Integer(0, 65535), "The port to listen on. 0 takes a free one.")
    served_model_name: tuple[str, ...] = setting(
        HTTP, (), Texts("NAME"), "The names that requests may give as `model`. Unset, the model's own."
    )
    api_key: tuple[str, ...] = setting(
        HTTP,
        (),
        Texts("KEY"),
        "Require one of these bearer keys on every route but `/health`, `/version` and `/metrics`.",
        secret=True,
        variable="VLLM_API_KEY",
    )
    ssl_keyfile: str | None = setting(HTTP, None, Text("FILE"), "The private key for TLS.")
    ssl_certfile: str | None = setting(HTTP, None, Text("FILE"), "The certificate chain. It turns TLS on.")
    allowed_hosts: tuple[str, ...] = setting(
        HTTP,
        (),
        Texts("NAME"),
        "Names that `Host` may have besides local ones, as behind a proxy, or `*`. Unset, it is checked on "
        "loopback only.",
    )
    allowed_origins: tuple[str, ...] = setting(
        HTTP,
        (),
        Texts("ORIGIN"),
        "The origins that browsers may call from, besides the server's own, or `*`.",
    )
    shutdown_timeout: float = setting(
        HTTP, 30.0, Number("SECONDS", zero_allowed=True), "How long running requests may go on after SIGTERM."
    )
    client_timeout: float = setting(
        HTTP,
        60.0,
        Number("SECONDS"),
        "How long a client may take over its headers or its body, stall while reading, or sit idle.",
    )
    log_level: str = setting(
        HTTP, "info", OneOf(("debug", "info", "warning", "error")), "The least level that `core serve` logs."
    )
    log_requests: bool = setting(HTTP, False, BOOLEAN, "Log request bodies, prompts included.")

    allowed_media_domains: tuple[str, ...] = setting(
        IMAGES,
        (),
        Texts("HOST"),
        "The hosts that images may be fetched from. Unset, only data URLs are taken.",
    )
    max_image_pixels: int = setting(IMAGES, 64_000_000, COUNT, "The most pixels in one image.")

    max_body_size: int = setting(LIMITS, 2**24, BYTES, "The size of the largest request body.")
    max_nesting: int = setting(LIMITS, 256, COUNT, "The deepest nesting of arrays and objects in a body.")
    max_n: int = setting(LIMITS, 128, COUNT, "The most choices in one request.")
    max_tools: int = setting(LIMITS, 512, COUNT, "The most tools in one request.")
    max_stop_strings: int = setting(LIMITS, 64, COUNT, "The most stop strings in one request.")
    max_queued_requests: int = setting(
        LIMITS,
        1024,
        Integer(0),
        "How many sequences may wait for a place in the batch. More are refused with `Retry-After`.",
    )

    def __attrs_post_init__(self) -> None:
        if self.ssl_keyfile and not self.ssl_certfile:
            raise ConfigError("--ssl-keyfile needs --ssl-certfile as well.")
        for name in self.allowed_hosts:
            if name != "*" and {"/", "*"} & set(name):
                raise ConfigError(f"--allowed-hosts takes whole names such as llm.example.com, not {name!r}.")


CLASSES = (EngineArgs, FrontendArgs)


def split_settings(
    settings: Mapping[str, Any], environ: Mapping[str, str] | None = None
) -> tuple[EngineArgs, FrontendArgs]:
    """Share one set of settings, in any spelling that the YAML file takes, between the two classes.

    Given `environ`, its `CORE_*` variables fill in what `settings` leaves out.
    """
    values = resolve(CLASSES, dict_entries(settings), environment_entries(CLASSES, environ or {}))
    frontend = {name: values.pop(name) for name in settings_of(FrontendArgs) if name in values}
    return EngineArgs(**values), FrontendArgs(**frontend)
