"""JSON pointers, as RFC 6901 defines them."""

from collections.abc import Iterable


def joined(pointer: str, step: object) -> str:
    return f"{pointer}/{str(step).replace('~', '~0').replace('/', '~1')}"


def as_pointer(path: Iterable[object]) -> str:
    return "".join(joined("", step) for step in path)


def steps(pointer: str) -> list[str]:
    return [step.replace("~1", "/").replace("~0", "~") for step in pointer.split("/")[1:]]
