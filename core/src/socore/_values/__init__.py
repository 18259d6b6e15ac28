"""The one reader of numbers, amounts, dates and times, as people write them."""

from socore._values.absence import means_nothing
from socore._values.conventions import Conventions
from socore._values.json_forms import Form, forms
from socore._values.reader import find, read
from socore._values.reading import Found, Reading

__all__ = ["Conventions", "Form", "Found", "Reading", "find", "forms", "means_nothing", "read"]
