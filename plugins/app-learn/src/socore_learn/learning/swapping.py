"""More examples from few: a copied value is replaced, in the text and the label alike, by another row's."""

import copy
from collections import defaultdict
from collections.abc import Sequence
from random import Random
from typing import Any

from attrs import evolve

from socore_learn.learning.examples import Example
from socore_learn.learning.placing import Place
from socore_learn.records import Location, field_of, leaves

_CHANCE = 0.5


class Swapper:
    def __init__(self, examples: Sequence[Example], random: Random) -> None:
        self._random = random
        # Each distinct value once, so that a common one does not crowd out the rest.
        pools: dict[str, dict[str, Any]] = defaultdict(dict)
        for example in examples:
            values = dict(leaves(example.record))
            for start, end, location, is_exact in example.places:
                if is_exact:
                    pools[field_of(location)][example.text[start:end]] = values[location]
        self._pools = {name: list(pool.items()) for name, pool in pools.items()}

    def swapped(self, example: Example) -> Example:
        record, drawn = [copy.deepcopy(example.record)], dict[Location, str]()
        for location in dict.fromkeys(place.location for place in example.places):
            pool = self._pools.get(field_of(location))
            if pool and self._random.random() < _CHANCE:
                drawn[location], value = self._random.choice(pool)
                _put(record, (0, *location), value)
        text, places, previous = "", [], 0
        for start, end, location, is_exact in example.places:
            text += example.text[previous:start]
            printed = drawn.get(location, example.text[start:end])
            places.append(Place(len(text), len(text) + len(printed), location, is_exact or location in drawn))
            text, previous = text + printed, end
        return evolve(example, text=text + example.text[previous:], record=record[0], places=places)


def _put(container: Any, location: Location, value: Any) -> None:
    for step in location[:-1]:
        container = container[step]
    container[location[-1]] = value
