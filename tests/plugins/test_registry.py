import re
from types import ModuleType

import pytest

from socore import ConfigError, Description, EngineArgs, Route, hookimpl
from socore._plugins import loader
from socore._plugins.options import read_options
from socore._plugins.registry import Registry

OPTIONS = {
    "type": "object",
    "properties": {
        "max_threads": {"type": "integer", "minimum": 1, "default": 1},
        "fast": {"type": "boolean"},
        "blank-pattern": {"type": "string"},
        "buckets": {"type": "array", "items": {"type": "integer"}},
    },
}


def module(**members):
    made = ModuleType("plugin")
    vars(made).update({name: hookimpl(one) if callable(one) else one for name, one in members.items()})
    return made


def backend(answer=None, priority=0, **members):
    hooks = {"validate_grammar": lambda: (), "compile": lambda: answer}
    return module(**hooks | {"describe": lambda: Description(priority=priority)} | members)


def platform(priority, unavailable=lambda: None):
    return module(
        make_runner=lambda: None, describe=lambda: Description(priority=priority), unavailable=unavailable
    )


def crash():
    raise RuntimeError("out of\nluck")


@pytest.fixture
def discover(monkeypatch):
    """Find only the plugins that a test brings."""
    monkeypatch.setattr(loader, "entry_points", lambda group: [])
    return lambda **modules: Registry.discover(modules)


def test_backends_come_by_priority_and_each_is_called_alone(discover):
    registry = discover(a=backend("A", 1), b=backend("B", 9), c=backend(None, 5))
    answers = [
        one.call("compile", constraint=None, vocabulary=None, options={}) for one in registry.backends()
    ]
    assert answers == ["B", None, "A"]
    assert registry.backend("a").call("deserialize") is None


@pytest.mark.parametrize(
    ("broken", "reason"),
    [
        (
            backend(validate_gramar=lambda: ()),
            "unknown hook 'validate_gramar'. Did you mean 'validate_grammar'?",
        ),
        (backend(compile=lambda grammar: None), "{'grammar'} are declared in the hookimpl"),
        (backend(compile=lambda options=None: None), "gives 'options' a default"),
        (module(routes=lambda: ["/page"]), "`routes` must return a list of Route"),
        (module(routes=lambda: [Route(method="POST", path="/a", handler=None, open=True)]), "only a GET"),
        (backend(describe=crash), "RuntimeError: out of luck"),
        (backend(unavailable=crash), "RuntimeError: out of luck"),
        (backend(describe=lambda: "fast"), "must return a Description"),
        (backend(options_schema=lambda: ["a"]), "must return a JSON Schema object"),
        (module(compile=lambda: None), "a backend must implement the hook 'validate_grammar'"),
        (module(tool_formats=crash), "RuntimeError: out of luck"),
        (module(), "Is @hookimpl missing?"),
    ],
)
def test_a_broken_plugin_is_reported_and_stops_nothing_else(discover, broken, reason, caplog):
    registry = discover(before=backend("A"), broken=broken, later=backend("B"))
    (failed,) = [one for one in registry.plugins if one.status == "failed"]
    assert failed.name == "broken"
    assert reason in failed.reason
    answers = [
        one.call("compile", constraint=None, vocabulary=None, options={}) for one in registry.backends()
    ]
    assert answers == ["A", "B"]
    registry.check(EngineArgs())
    assert reason in caplog.text


def test_a_plugin_that_follows_the_released_manual_loads(discover):
    released = backend(API_VERSION=1, describe=lambda: Description(abilities={"choice", "fork"}))
    assert len(discover(released=released).backends()) == 1


def test_naming_an_unusable_backend_gives_its_reason(discover):
    registry = discover(broken=backend(describe=crash), bare=backend(unavailable=lambda: "no library"))
    assert registry.backends() == []
    for name, reason in (("broken", "out of luck"), ("bare", "no library")):
        with pytest.raises(ConfigError, match=f"The backend {name} cannot be used: .*{reason}"):
            registry.check(EngineArgs(structured_outputs_config={"backend": name}))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"guided_decoding_backend": "xgramar"},
            "No backend named 'xgramar' is installed. Did you mean 'xgrammar'?",
        ),
        ({"guided_decoding_backend": "cpu"}, "Valid names: xgrammar."),
        ({"platform": "cuda"}, "No platform named 'cuda' is installed. Valid names: cpu."),
        ({"structured_outputs_config.backend_options.xgramar.fast": True}, "Did you mean 'xgrammar'?"),
        ({"structured_outputs_config.backend_options.xgrammar.max_thread": 2}, "Did you mean 'max_threads'?"),
        (
            {"structured_outputs_config.backend_options.xgrammar.max_threads": "0"},
            "xgrammar.max_threads: 0 is less",
        ),
        ({"structured_outputs_config.backend_options.xgrammar.fast": "very"}, 'is not of type "boolean"'),
        ({"platform_options.cpu.threads": 2}, "The platform cpu has no option 'threads'"),
        ({"tool_call_parser": "hermes"}, "Unknown tool call parser 'hermes'"),
        ({"reasoning_parser": "qwen3"}, "Unknown reasoning parser 'qwen3'"),
    ],
)
def test_every_name_and_option_is_checked(discover, settings, message):
    registry = discover(xgrammar=backend(options_schema=lambda: OPTIONS), cpu=platform(0))
    with pytest.raises(ConfigError, match=re.escape(message)):
        registry.check(EngineArgs.from_dict(settings))


def test_text_is_read_as_the_schema_says(discover):
    registry = discover(a=backend(options_schema=lambda: OPTIONS))
    plugin = registry.backend("a")
    assert read_options(plugin, {}) == {"max_threads": 1}
    given = {"max-threads": "4", "fast": "False", "blank_pattern": "[ ]", "buckets": ["1", "2"]}
    assert read_options(plugin, given) == {
        "max_threads": 4,
        "fast": False,
        "blank-pattern": "[ ]",
        "buckets": [1, 2],
    }


def test_auto_takes_the_best_device_that_is_present_and_probes_no_further(discover, caplog):
    probed = []

    def device(name, reason=None):
        return lambda probe: (probed.append(name), reason)[1] if probe else None

    registry = discover(
        cpu=platform(0, device("cpu")),
        tpu=platform(5, device("tpu")),
        cuda=platform(9, device("cuda", "no GPU")),
    )
    assert probed == []
    assert next(registry.choose_platforms(EngineArgs())).name == "tpu"
    assert probed == ["cuda", "tpu"]
    assert caplog.messages == ["Passing over the platform cuda: no GPU"]
    with pytest.raises(ConfigError, match="The platform cuda cannot be used: no GPU"):
        list(registry.choose_platforms(EngineArgs(platform="cuda")))
    assert [one.name for one in registry.choose_platforms(EngineArgs(platform="cpu"))] == ["cpu"]
