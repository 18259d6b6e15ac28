"""How documents are read, split and asked about."""

import re
from argparse import Namespace
from typing import Self

from attrs import field, fields_dict, frozen

from socore_extract.schema import Json


@frozen(kw_only=True)
class Settings:
    """Each is the flag of the same name."""

    concurrency: int
    encoding: str | None = None
    split_on: re.Pattern[str] | None = None
    part_size: int | None = None
    instructions: str | None = None
    quote: bool = False
    max_tokens: int | None = None
    extra_body: Json = field(factory=dict)

    @classmethod
    def from_flags(cls, arguments: Namespace) -> Self:
        given = {name: getattr(arguments, name) for name in fields_dict(cls)}
        return cls(**given | {"concurrency": arguments.concurrency or arguments.engine_args.max_num_seqs})
