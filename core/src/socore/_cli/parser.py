"""argparse, taught the spellings of launch scripts: underscores, dotted keys and booleans with a value."""

import argparse
import sys
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

from socore._config.kinds import TRUTH
from socore._config.resolve import Entry
from socore._config.suggest import nearest


class RecordSetting(argparse.Action):
    """Note a setting as it was written. Reading it is left to the config layer, as for any other source."""

    def __init__(self, *, key: str, **keywords: Any) -> None:
        keywords.update(dest=argparse.SUPPRESS, default=argparse.SUPPRESS)
        super().__init__(**keywords)
        self.key = key

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        earlier = getattr(namespace, "settings", [])
        place = self.option_strings[0] if self.option_strings else f"the argument {self.metavar}"
        if self.nargs == 0:
            values = option_string == place
        elif self.nargs == "+":
            values = [*next((one.value for one in reversed(earlier) if one.place == place), []), *values]
        namespace.settings = [*earlier, Entry(self.key, values, place, flag=True)]


class Parser(argparse.ArgumentParser):
    def __init__(self, **keywords: Any) -> None:
        super().__init__(allow_abbrev=False, **keywords)
        self.more_help: Callable[[], str] | None = None

    def parse_known_args(self, args: Iterable[str] | None = None, namespace: Any = None) -> Any:
        words = list(sys.argv[1:] if args is None else args)
        return super().parse_known_args(words if self._subparsers else self._normalise(words), namespace)

    def format_help(self) -> str:
        return super().format_help() + (self.more_help() if self.more_help else "")

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message}\nSee `{self.prog} --help`.\n")

    def _normalise(self, words: list[str]) -> list[str]:
        normalised = []
        while words and words[0] != "--":
            word = words.pop(0)
            flag, equals, value = word.partition("=")
            if not flag.startswith("--") or " " in flag:
                normalised.append(word)
                continue
            flag = flag if flag in self._option_string_actions else flag.replace("_", "-")
            action = self._action(flag)
            if not isinstance(action, RecordSetting) or action.nargs != 0:
                normalised.append(flag + equals + value)
                continue
            if not equals:
                value = words.pop(0) if words and words[0].lower() in TRUTH else "true"
            if value.lower() not in TRUTH:
                self.error(f"{flag} must be true or false, not {value!r}.")
            opposite = next(other for other in action.option_strings if other != flag)
            normalised.append(flag if TRUTH[value.lower()] else opposite)
        return normalised + words

    def _action(self, flag: str) -> argparse.Action:
        actions = self._option_string_actions
        root, dot, _ = flag.partition(".")
        if flag not in actions and dot and isinstance(actions.get(root), RecordSetting):
            # Plugins' options and misspelt keys have no flag of their own; the config layer judges them.
            self.add_argument(
                flag, action=RecordSetting, key=flag[2:], nargs="?", const="true", help=argparse.SUPPRESS
            )
        if flag not in actions:
            shown = [name for name, action in actions.items() if action.help != argparse.SUPPRESS]
            self.error(f"unknown flag {flag}. {nearest(flag, shown, listed=False)}".strip())
        return actions[flag]
