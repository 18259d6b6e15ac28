"""Random schemas and values over one small alphabet, so that they often meet."""

KEYS = ["a", "b", "ab", "c"]
SCALARS = [None, True, False, -1, 0, 1, 2, 3, 6, 0.5, 2.5, "", "a", "b", "ab", "ba", "aa", "abc", "c"]
TYPES = ["object", "array", "string", "number", "integer", "boolean", "null"]
# These mean the same to Python's `re`, which the independent validator uses.
PATTERNS = ["^a", "b", r"^[ab]{2}\Z", r"a\Z", "^(?!ab)", r"([ab])\1", "(?<=a)b"]


def value(rng, depth=2):
    kind = rng.random() if depth else 1
    if kind < 0.4:
        return {key: value(rng, depth - 1) for key in rng.sample([*KEYS, "z"], rng.randint(0, 3))}
    if kind < 0.65:
        return [value(rng, depth - 1) for _ in range(rng.randint(0, 4))]
    return rng.choice(SCALARS)


def schema(rng, depth=3):
    root = _subschema(rng, depth, rng.choice(["object", "object", "array", "string", "number"]), False)
    return root if isinstance(root, dict) else {"allOf": [root]}


def _subschema(rng, depth, topic, inside):
    """Subschemas that apply to one value keep to one topic. Only one `inside` a value refers to the root."""
    if rng.random() < 0.05:
        return rng.random() < 0.6
    if inside and rng.random() < 0.05:
        return {"$ref": "#"}

    def same():
        return _subschema(rng, depth - 1, topic, inside)

    def part(about=None):
        return _subschema(rng, depth - 1, about or rng.choice(["object", "array", "string", "number"]), True)

    def count():
        return rng.randint(0, 3)

    def some(population, most=2):
        return rng.sample(population, rng.randint(1, most))

    flat = {
        "string": {"minLength": count, "maxLength": count, "pattern": lambda: rng.choice(PATTERNS)},
        "number": dict.fromkeys(("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"), count)
        | {"multipleOf": lambda: rng.choice([2, 3, 0.5])},
        "array": {"minItems": count, "maxItems": count, "uniqueItems": lambda: True},
        "object": {"minProperties": count, "maxProperties": count, "required": lambda: some(KEYS)}
        | {"dependentRequired": lambda: {key: some(KEYS) for key in some(KEYS)}},
    }[topic]
    flat |= {"type": lambda: some(TYPES, 4), "enum": lambda: [value(rng, 1) for _ in range(6)]}
    nested = {
        "array": dict.fromkeys(("items", "contains", "unevaluatedItems"), part)
        | {"prefixItems": lambda: [part() for _ in range(rng.randint(1, 2))]},
        "object": dict.fromkeys(("additionalProperties", "unevaluatedProperties"), part)
        | {"propertyNames": lambda: part("string"), "dependentSchemas": lambda: {rng.choice(KEYS): same()}}
        | {"patternProperties": lambda: {pattern: part() for pattern in some(PATTERNS)}},
    }.get(topic, {})
    nested |= dict.fromkeys(("allOf", "anyOf", "oneOf"), lambda: [same() for _ in range(rng.randint(2, 3))])
    nested |= {"not": same, "if": same}

    makers = flat | nested if depth else flat
    made = {keyword: makers[keyword]() for keyword in some(list(makers), 3 if depth else 1)}
    if topic == "object" and depth and rng.random() < 0.5:
        made["properties"] = {key: part() for key in some(KEYS)}
    if "if" in made:
        made |= {keyword: same() for keyword in some(["then", "else"])}
    if "contains" in made:
        made |= {keyword: count() for keyword in ("minContains", "maxContains") if rng.random() < 0.3}
    return {"type": topic} | made if rng.random() < 0.4 else made
