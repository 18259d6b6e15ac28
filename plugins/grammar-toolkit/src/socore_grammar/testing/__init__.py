"""The conformance kit for backends. Needs pytest."""

import pytest

pytest.register_assert_rewrite(f"{__name__}.conformance")
