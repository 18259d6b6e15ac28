"""Understanding what callers write: JSON Schemas, regexes and grammars. Nothing here needs a backend."""
