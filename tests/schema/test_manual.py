"""The example in docs/json-schema.md."""

import json
import re

from tests.schema.fitting import lowered
from tests.support import ROOT


def test_the_schema_reaches_the_backend_as_shown():
    page = (ROOT / "docs/json-schema.md").read_text()
    given, shown = map(json.loads, re.findall(r"```json\n(.*?)```", page, re.DOTALL))
    assert lowered(given, closed=True).schema == shown
