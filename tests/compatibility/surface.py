"""Lists the public surface of the installed core. For a release: `python surface.py > release.json`."""

import argparse
import inspect
import json
from importlib import import_module

import attrs

from socore._api import requests, routes
from socore._cli import built_in
from socore._cli.commands import make_parser
from socore._plugins import hooks

MODULES = ["socore", "socore.app", "socore.backend", "socore.platform", "socore.testing"]


def parameters(function):
    """Each by name, with `*`, `**` or (if keyword-only) `:` before it, and `=` after an optional one."""
    marks = {"VAR_POSITIONAL": "*", "VAR_KEYWORD": "**", "KEYWORD_ONLY": ":"}
    try:
        found = inspect.signature(function).parameters.values()
    except ValueError:  # An exception class that is written in C.
        return []
    return [marks.get(one.kind.name, "") + one.name + "=" * (one.default is not one.empty) for one in found]


def names(path, value):
    """Yield each public name from `value` down, with its parameters if it can be called."""
    if inspect.ismodule(value):
        for name in value.__all__:
            yield from names(f"{path}.{name}", getattr(value, name))
    elif inspect.isclass(value) and value.__module__.startswith("socore"):
        yield path, parameters(value)
        ours = [base for base in value.__mro__ if base.__module__.startswith("socore")]
        for name in sorted({name for base in ours for name in (*vars(base), *inspect.get_annotations(base))}):
            if not name.startswith(("_", "test_")) or name in ("__call__", "__enter__"):
                yield from names(f"{path}.{name}", getattr(value, name, None))
    else:
        yield path, parameters(value) if inspect.isfunction(value) or inspect.ismethod(value) else None


def abstract_methods(module):
    for name in module.__all__:
        for method in getattr(getattr(module, name), "__abstractmethods__", ()):
            yield f"{module.__name__}.{name}.{method}"


def flags(parser):
    yield parser.prog
    for action in parser._actions:
        yield from (f"{parser.prog} {flag}" for flag in action.option_strings)
        if isinstance(action, argparse._SubParsersAction):
            for command in action.choices.values():
                yield from flags(command)


def surface():
    modules = [import_module(name) for name in MODULES]
    specs = {name: one for name, one in vars(hooks).items() if hasattr(one, "socore_spec")}
    classes = [one for one in vars(requests).values() if inspect.isclass(one) and attrs.has(one)]
    return {
        "names": dict(pair for module in modules for pair in names(module.__name__, module)),
        "abstract": sorted(name for module in modules for name in abstract_methods(module)),
        "hooks": sorted(f"{name} {one}".strip() for name in specs for one in ["", *parameters(specs[name])]),
        "flags": sorted(
            {
                flag
                for name in ["bench", *(one.name for one in built_in.commands())]
                for flag in flags(make_parser(name))
            }
        ),
        "routes": sorted(f"{route.method} {route.path}" for route in routes.routes()),
        "fields": sorted(f"{one.__name__}.{name}" for one in classes for name in attrs.fields_dict(one)),
    }


if __name__ == "__main__":
    print(
        json.dumps(surface(), separators=(",", ":")).replace('],"', '],\n"').replace('","core', '",\n"core')
    )
