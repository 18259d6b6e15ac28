"""How the tests of all backends, and each backend's own, call one."""

from functools import cache

import numpy as np

from socore._plugins.options import read_options
from socore._plugins.registry import Registry
from socore.backend import JsonSchema
from socore_grammar.testing.vocabulary import VOCABULARY

_registry = cache(Registry.discover)


class Backend:
    """An installed backend with options, asked in terms of text. By default it has the kit's vocabulary."""

    def __init__(self, name, vocabulary=VOCABULARY, **options):
        registry = _registry()
        self.plugin = registry.backend(name)
        self.vocabulary = vocabulary
        self.options = read_options(self.plugin, options)

    def findings(self, constraint):
        return self.plugin.call("validate_grammar", constraint=constraint, options=self.options)

    def places(self, schema):
        """The keyword and pointer of each finding in a schema."""
        return [(finding.feature, finding.pointer) for finding in self.findings(JsonSchema(schema))]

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
