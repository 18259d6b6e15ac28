"""The manual's example schemas."""

import json
import re

from pydantic import TypeAdapter

from tests.schema.fitting import admits, lowered
from tests.support import ROOT


def test_the_schema_reaches_the_backend_as_shown():
    page = (ROOT / "examples/backend-phrases/README.md").read_text()
    given, shown = map(json.loads, re.findall(r"```json\n(.*?)```", page, re.DOTALL))
    assert lowered(given, closed=True).schema == shown


def test_the_advice_on_decimals_admits_only_what_pydantic_parses():
    page, names = (ROOT / "docs/json-schema.md").read_text(), {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    adapter = TypeAdapter(names["Amount"])
    result = lowered(adapter.json_schema())
    assert [text for text in ("1944.60", "£1,944.60", "", "-") if admits(result, text)] == ["1944.60"]
    assert str(adapter.validate_json('"1944.60"')) == "1944.60"
