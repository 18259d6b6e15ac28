"""The conformance kit for platforms, which compares them with transformers. Needs pytest."""

import pytest

pytest.register_assert_rewrite(f"{__name__}.conformance")
