"""The error for an image that cannot be used."""

from typing import NoReturn

from socore import RequestError


def refuse(param: str, problem: str, code: str) -> NoReturn:
    raise RequestError(f"`{param}` {problem.removesuffix('.')}.", param=param, code=code)
