"""Reads a tokenizer's files to the same tokens, special tokens and chat templates as transformers."""

import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from attrs import evolve, frozen
from tokenizers import AddedToken, Tokenizer

from socore._config.files import read_text
from socore._errors import ConfigError
from socore._models.files import read_optional
from socore._plugins.toolkits import INSTALL_CPU, cpu_module, has_cpu_platform

_TOKEN_FIELDS = ("content", "single_word", "lstrip", "rstrip", "normalized", "special")


@frozen
class TokenizerFiles:
    backend: Tokenizer
    special_tokens: Mapping[str, str]
    """By the names that chat templates use, such as `bos_token`."""
    chat_templates: Mapping[str, str]
    """By name. A model that has only one calls it `default`."""


def read_tokenizer(folder: Path, *, trust_remote_code: bool) -> TokenizerFiles:
    """Files that are not complete in themselves are first converted by transformers."""
    gap = _gap(folder)
    if gap and not has_cpu_platform():
        raise ConfigError(f"The tokenizer in {folder} {gap}, so transformers must convert it. {INSTALL_CPU}")
    try:
        if not gap:
            return _read(folder)
        with tempfile.TemporaryDirectory() as converted:
            cpu_module("tokenizer").convert(folder, Path(converted), trust_remote_code=trust_remote_code)
            files = _read(Path(converted))
        return evolve(files, chat_templates=_processor_template(folder) or files.chat_templates)
    except ConfigError:
        raise
    except Exception as error:  # tokenizers raises plain Exception
        raise ConfigError(f"Cannot load the tokenizer in {folder}: {' '.join(str(error).split())}") from error


def _gap(folder: Path) -> str | None:
    """Say what only the tokenizer's class in transformers can supply."""
    config = read_optional(folder / "tokenizer_config.json")
    if not (folder / "tokenizer.json").is_file():
        return "has no tokenizer.json"
    if "auto_map" in config:
        return "has code of its own"
    if config.get("fix_mistral_regex"):
        return "asks for `fix_mistral_regex`"
    return None if config.get("eos_token") else "names no `eos_token` in tokenizer_config.json"


def _read(folder: Path) -> TokenizerFiles:
    config = read_optional(folder / "tokenizer_config.json")
    backend = Tokenizer.from_str(read_text(folder / "tokenizer.json"))
    backend.no_truncation()
    backend.no_padding()
    backend.encode_special_tokens = bool(config.get("split_special_tokens"))
    is_older = "added_tokens_decoder" not in config  # Older tokenizers spread it over two more files.
    if is_older:
        config |= read_optional(folder / "special_tokens_map.json")
    extra = config.get("extra_special_tokens") or config.get("additional_special_tokens") or []
    named = {key: value for key, value in config.items() if key.endswith("_token")}
    named |= extra if isinstance(extra, dict) else {}
    tokens = {key: _token(value) for key, value in named.items() if value and isinstance(value, str | dict)}
    special = [*tokens.values(), *map(_token, () if isinstance(extra, dict) else extra)]

    present = backend.get_added_tokens_decoder()
    if is_older:
        listed = dict(_older_added_tokens(folder, {token.content for token in special})) | present
    else:
        listed = {int(id_): _token(value) for id_, value in config["added_tokens_decoder"].items()}
    names = {key: token.content for key, token in tokens.items()}
    # The config wins where it disagrees with tokenizer.json, and the tokens that it names are added.
    unchanged = set(map(repr, present.values()))
    added = [token for _, token in sorted(listed.items()) if repr(token) not in unchanged]
    known = {token.content for token in (*present.values(), *added)}
    added += [token for token in special if token.content not in known]
    for token in added:
        token.special = token.special or token.content in names.values()
    backend.add_tokens(added)
    return TokenizerFiles(backend, names, _processor_template(folder) or _chat_templates(folder, config))


def _token(given: str | Mapping[str, Any]) -> AddedToken:
    if isinstance(given, str):
        return AddedToken(given, special=True)
    return AddedToken(**{key: given[key] for key in _TOKEN_FIELDS if key in given})


def _older_added_tokens(folder: Path, special: set[str]) -> Iterator[tuple[int, AddedToken]]:
    for text, id_ in read_optional(folder / "added_tokens.json").items():
        yield id_, AddedToken(text, normalized=text not in special, special=text in special)


def _processor_template(folder: Path) -> dict[str, str]:
    """An older processor keeps its own template, and only that one is sure to know of images."""
    return _by_name(read_optional(folder / "chat_template.json").get("chat_template"))


def _chat_templates(folder: Path, config: Mapping[str, Any]) -> dict[str, str]:
    paths = {"default": folder / "chat_template.jinja"}
    paths |= {path.stem: path for path in sorted(folder.glob("additional_chat_templates/*.jinja"))}
    in_files = {name: read_text(path) for name, path in paths.items() if path.is_file()}
    return in_files or _by_name(config.get("chat_template"))


def _by_name(templates: Any) -> dict[str, str]:
    if isinstance(templates, list):
        return {each["name"]: each["template"] for each in templates}
    return {"default": templates} if templates and isinstance(templates, str) else dict(templates or {})
