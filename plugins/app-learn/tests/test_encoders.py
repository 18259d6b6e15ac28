"""The encoders' parts, against transformers, against brute force, and on records of each shape."""

import itertools
import random

import numpy as np
import pytest
import torch
import transformers
from huggingface_hub import hf_hub_download
from peft import LoraConfig, get_peft_model
from tokenizers import Tokenizer

from socore_extract.schema import Schema
from socore_learn.encoders.assembly import Found, assemble
from socore_learn.encoders.choosing import unit
from socore_learn.encoders.network import Network, fetch
from socore_learn.encoders.spans import likely_spans
from socore_learn.encoders.words import split_words, windows
from socore_learn.learning.examples import Example
from socore_learn.learning.heads import fit_head
from socore_learn.learning.shaping import learn_conventions, reach, shape_of, with_places
from socore_learn.learning.swapping import Swapper
from socore_learn.learning.tagger import TaggerLearner
from socore_learn.records import field_of, leaves

TEXT, NUMBER, DATE = {"type": "string"}, {"type": "number"}, {"type": "string", "format": "date"}


def record_of(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def list_of(items):
    return {"type": "array", "items": items}


def prepared(schema, *pairs):
    shape = shape_of(Schema(schema), [record for _, record in pairs])
    return shape, with_places([Example("", *pair) for pair in pairs], shape)


@pytest.fixture(scope="module")
def tokenizer():
    tokenizer = Tokenizer.from_file(
        hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", "tokenizer.json")
    )
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer


@pytest.mark.parametrize("family", ["bert", "roberta", "xlm-roberta", "mpnet"])
def test_the_numpy_network_with_an_adapter_is_that_of_transformers_and_peft(family, tokenizer, tmp_path):
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 4, "num_hidden_layers": 2}
    config = transformers.AutoConfig.for_model(family, vocab_size=99, initializer_range=0.2, **sizes)
    model = transformers.AutoModelForTokenClassification.from_config(config)
    model.save_pretrained(tmp_path)
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    lora = LoraConfig(
        task_type="TOKEN_CLS", lora_alpha=3, target_modules=["query", "q", "dense"], init_lora_weights=False
    )
    model = get_peft_model(model, lora).eval()
    torch.nn.init.normal_(model.classifier.weight)
    model.save_pretrained(tmp_path / "adapter")
    network = Network(tmp_path, tmp_path / "adapter")
    sequences = [torch.randint(3, 99, (size,)) for size in (5, 200)]
    for tokens, states in zip(sequences, network.states([each.tolist() for each in sequences]), strict=True):
        expected = model(input_ids=tokens[None]).logits[0].detach()
        assert network.linear(states, "classifier") == pytest.approx(expected.numpy(), abs=0.01)


def test_a_span_s_probability_is_the_sum_over_every_valid_tagging():
    logits = np.random.default_rng(0).normal(size=(5, 5)).astype(np.float32)
    weights = {
        tags: np.exp(logits[range(5), tags].sum())
        for tags in itertools.product(range(5), repeat=5)
        if all(tag in (0, 1, 3) or before in (tag, tag - 1) for before, tag in itertools.pairwise((0, *tags)))
    }
    spans = list(likely_spans(logits, [5, 2]))
    assert len(spans) > 15
    for field, first, last, probability in spans:
        wanted = (1 + 2 * field, *[2 + 2 * field] * (last - first))
        total = sum(
            weight
            for tags, weight in weights.items()
            if tags[first : last + 1] == wanted and tags[last + 1 : last + 2] != (2 + 2 * field,)
        )
        assert probability == pytest.approx(total / sum(weights.values()), rel=1e-4)


@pytest.mark.parametrize("count", [1, 300, 2000])
def test_every_word_of_a_long_text_is_tagged_once_from_its_own_first_token(tokenizer, count):
    text = " ".join(random.Random(0).choices(["Zurich", "12.50", "antidisestablishment", "東京\n"], k=count))
    words = split_words(text)
    found = list(windows(text, words, tokenizer))
    assert [index for window in found for index in window.words] == list(range(len(words)))
    assert max(len(window.tokens) for window in found) <= 512
    firsts = [window.tokens[at] for window in found for at in window.positions]
    assert firsts == [tokenizer.encode(text[start:end]).ids[1] for start, end in words]


def test_an_untrained_tagger_already_knows_that_most_words_are_no_value():
    shape, examples = prepared(record_of(a=TEXT, b=TEXT), ("so " * 50 + "x y", {"a": "x", "b": "y"}))
    learner = TaggerLearner(fetch("sentence-transformers/all-MiniLM-L6-v2", None), shape, examples)
    (sample,) = learner.samples(examples[0])
    logits = learner.model.float()(
        input_ids=torch.tensor([sample.tokens], device=learner.model.device)
    ).logits
    assert logits.softmax(-1)[..., 0].mean() > 0.7


def test_labels_are_found_as_they_are_printed():
    text = "ACME  Trading\nLtd. Lot 3, Jalan Pelabnr 23. "
    text += "03.04.2024: 3.5 kg, 3 boxes, 1.944,60 EUR. Paid 1.944,60"
    record = {"shop": "Acme Trading Ltd.", "street": "Lot 3, Jalan Pelabur 23", "boxes": "3"}
    record |= {"total": 1944.6, "day": "2024-04-03", "note": "not printed"}
    schema = record_of(shop=TEXT, street=TEXT, boxes=TEXT, total=NUMBER, day=DATE, note=TEXT)
    shape, examples = prepared(schema, (text, record))
    assert [(place.location[0], text[place.start : place.end]) for place in examples[0].places] == [
        ("shop", "ACME  Trading\nLtd."),
        ("street", "Lot 3, Jalan Pelabnr 23"),
        ("day", "03.04.2024"),
        ("boxes", "3"),
        ("total", "1.944,60"),
        ("total", "1.944,60"),
    ]
    assert text[examples[0].places[3].start :].startswith("3 boxes")
    assert reach(examples, shape) == 5 / 6
    assert shape.members["day"].read("05.06.2025", learn_conventions(examples, shape)) == ["2025-06-05"]


def test_swapping_changes_the_text_and_the_label_alike():
    pairs = [
        (f"{a} met {b} at {n}.", {"names": [a, b], "age": n})
        for a, b, n in [("Al", "Bo", 7), ("Cy Li", "Di", 40)]
    ]
    _, examples = prepared(record_of(names=list_of(TEXT), age=NUMBER), *pairs)
    swapper = Swapper(examples, random.Random(0))
    swapped = [swapper.swapped(examples[0]) for _ in range(20)]
    for each in swapped:
        assert each.text == "{} met {} at {age}.".format(*each.record["names"], **each.record)
        assert [each.text[start:end] for start, end, *_ in each.places] == [
            str(v) for _, v in leaves(each.record)
        ]
    assert len({each.text for each in swapped}) > 5
    assert examples[0].record == {"names": ["Al", "Bo"], "age": 7}


LINE = record_of(["name"], name=TEXT, price=NUMBER, tags=list_of(TEXT))
NULLABLE = {"anyOf": [TEXT, {"type": "null"}]}


@pytest.mark.parametrize(
    ("schema", "text", "record"),
    [
        (
            record_of(lines=list_of(LINE), shop=TEXT),
            "Tea 2.50 hot green, Cake, Milk 1.20, at Mo's",
            {
                "lines": [
                    {"name": "Tea", "price": 2.5, "tags": ["hot", "green"]},
                    {"name": "Cake"},
                    {"name": "Milk", "price": 1.2},
                ],
                "shop": "Mo's",
            },
        ),
        (list_of(LINE), "Tea 2, Jam 3", [{"name": "Tea", "price": 2}, {"name": "Jam", "price": 3}]),
        (
            record_of("abc", a=NULLABLE, b=list_of(TEXT), c=TEXT),
            "only this",
            {"a": None, "b": [], "c": "this"},
        ),
        (record_of(a=record_of(b=TEXT), c=NUMBER), "it is 0", {"c": 0}),
        (record_of(a=TEXT), "nothing", {}),
    ],
)
def test_the_places_of_a_record_s_values_give_the_record_back(schema, text, record):
    shape, (example,) = prepared(schema, (text, record))
    values = dict(leaves(record))
    spans = [Found(field_of(at), values[at], 0.9, start, end) for start, end, at, _ in example.places]
    assert assemble(shape, spans, {}).record == record


def test_an_unlikely_value_is_given_only_where_the_schema_requires_one():
    shape, _ = prepared(record_of("a", a=TEXT, b=TEXT), ("x y", {"a": "x", "b": "y"}))
    answer = assemble(shape, [Found("/a", "x", 0.02, 0, 1), Found("/b", "y", 0.02, 2, 3)], {})
    assert answer.record == {"a": "x"}
    assert answer.report["confidence"] == {"/a": pytest.approx(0.02)}


def test_heads_choose_a_boolean_a_missing_value_and_several_labels():
    draw = np.random.default_rng(0)
    facts = draw.random((120, 5)) < 0.4
    records = [
        {
            "urgent": bool(row[0]),
            "topics": [name for name, has in zip([1, 2, 3], row[2:], strict=True) if has],
        }
        | ({"size": 5} if row[1] else {})
        for row in facts
    ]
    schema = record_of(
        ["urgent", "topics"],
        urgent={"type": "boolean"},
        size={"enum": [5, 6]},
        topics=list_of({"enum": [1, 2, 3]}),
    )
    shape = shape_of(Schema(schema), records)
    embeddings = unit((facts @ draw.normal(size=(5, 64)) + draw.normal(1, 0.3, (120, 64))).astype(np.float32))
    folds = [range(start, 120, 5) for start in range(5)]
    chances = {
        leaf.name: fit_head(leaf, records, embeddings, embeddings[:0], folds)[1] for leaf in shape.chosen
    }
    given = [
        assemble(shape, [], {name: each[row] for name, each in chances.items()}).record for row in range(120)
    ]
    assert sum(map(dict.__eq__, given, records)) >= 108
