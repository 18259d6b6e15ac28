import numpy as np
import pytest

from socore._plugins.registry import Registry
from socore.testing._vocabulary import VOCABULARY


class Backend:
    """An installed backend with a vocabulary and options, asked in terms of text."""

    def __init__(self, registry, name, vocabulary=VOCABULARY, **options):
        self.plugin = registry.backend(name)
        self.vocabulary = vocabulary
        self.options = registry.options(self.plugin, options)

    def findings(self, constraint):
        return self.plugin.call("validate_grammar", constraint=constraint, options=self.options)

    def compile(self, constraint):
        assert not self.findings(constraint)
        return self.plugin.call(
            "compile", constraint=constraint, vocabulary=self.vocabulary, options=self.options
        )

    def allowed(self, matcher):
        row = np.empty(self.vocabulary.mask_words, np.int32)
        matcher.fill_mask(row)
        return set(np.flatnonzero(np.unpackbits(row.view(np.uint8), bitorder="little")).tolist())

    def admitted(self, constraint, texts):
        """Those of the texts that the constraint's matcher accepts and lets end."""
        grammar, end = self.compile(constraint), self.vocabulary.end_ids[0]
        matchers = ((text, grammar.matcher()) for text in texts)
        return [
            text
            for text, matcher in matchers
            if all(map(matcher.accept, self.vocabulary.encode(text))) and end in self.allowed(matcher)
        ]


@pytest.fixture(scope="session")
def load():
    """Load a backend by name. It has the kit's small vocabulary unless it is given another."""
    registry = Registry.discover()
    return lambda name, *vocabulary, **options: Backend(registry, name, *vocabulary, **options)


@pytest.fixture(params=["guidance", "xgrammar", "outlines", "lm-format-enforcer"])
def name(request):
    return request.param
