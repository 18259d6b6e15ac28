"""Comparing a record with the right one."""

from socore_bench.common.scoring import compare


def wrong(given, expected):
    return [one[:3] for one in compare(given, expected) if not one.right]


def test_items_are_paired_as_wholes_in_any_order():
    pallet, fuel = {"name": "Pallet", "count": 2, "sum": 800}, {"name": "Fuel", "count": 1, "sum": 64}
    assert wrong([fuel, pallet, pallet], [pallet, pallet, fuel]) == []
    assert wrong([fuel | {"sum": 800}, pallet | {"sum": 64}], [pallet, fuel]) == [
        ((0, "sum"), 800, 64),
        ((1, "sum"), 64, 800),
    ]
    assert wrong(["a"], ["b", "A"]) == [((1,), None, "b")]
    assert wrong(["a", "a"], ["a"]) == [((1,), "a", None)]


def test_nothing_is_right_for_being_empty_or_of_another_type():
    assert list(compare({"a": "", "b": [], "c": None}, {"d": {}})) == []
    assert wrong({"a": True, "b": 0, "c": [1]}, {"a": 1, "c": 1}) == [
        (("a",), True, 1),
        (("c", 0), 1, None),
        (("c",), None, 1),
        (("b",), 0, None),
    ]
