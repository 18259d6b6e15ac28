"""The reference part of docs/configuration.md. `python -m tests.config.reference` writes it again."""

from socore._cli.flags import DEPRECATED, flags_of
from socore._config import EngineArgs, FrontendArgs
from socore._config.kinds import Boolean, Texts
from tests.support import ROOT

PAGE = ROOT / "docs/configuration.md"
MARK = "<!-- From here on, this page is written by `python -m tests.config.reference`. -->\n"


def row(flag):
    kind, doc = flag.setting.kind, flag.setting.doc
    value = (
        "" if isinstance(kind, Boolean) else f" {kind.metavar}" + (" ..." if isinstance(kind, Texts) else "")
    )
    also = "".join(f" Also `{name}`." for name in (flag.setting.short, flag.setting.variable) if name)
    return f"| `{flag.name}{value}` | {flag.default and f'`{flag.default}`'} | {doc}{also} |\n"


def page():
    groups = {}
    for cls in (FrontendArgs, EngineArgs):
        for flag in flags_of(cls):
            group = flag.setting.group
            groups.setdefault(group if group == DEPRECATED else f"{group} (`{cls.__name__}`)", []).append(
                row(flag)
            )
    head = "| Flag | Default | Meaning |\n|---|---|---|\n"
    tables = "".join(f"\n## {title}\n\n{head}{''.join(rows)}" for title, rows in groups.items())
    return PAGE.read_text().partition(MARK)[0] + MARK + tables


if __name__ == "__main__":
    PAGE.write_text(page())
