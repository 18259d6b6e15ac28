"""The platform in examples/platform-plain passes the kit, run as that page says."""

import re
import sys
from types import ModuleType

from tests.support import ROOT

_page = (ROOT / "examples/platform-plain/README.md").read_text()
_source, _test = re.findall(r"```python\n(.*?)```", _page, re.DOTALL)
_platform, _names = ModuleType("plain_platform"), {"__name__": __name__}
exec(_source, vars(_platform))
sys.modules["plain_platform"] = _platform
exec(_test, _names)

TestPlain = _names["TestPlain"]
