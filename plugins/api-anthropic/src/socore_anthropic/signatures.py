"""The signature of a thinking block. It proves nothing, but can carry thinking that was left out."""

from base64 import b64decode, b64encode

from socore_anthropic.errors import refuse

_PREFIX = "core:"


def sign(omitted: str) -> str:
    return _PREFIX + b64encode(omitted.encode()).decode()


def omitted_thinking(signature: str, param: str) -> str:
    """Another server's signature gives nothing."""
    if not signature.startswith(_PREFIX):
        return ""
    try:
        return b64decode(signature.removeprefix(_PREFIX), validate=True).decode()
    except ValueError:
        refuse(param, "is not as this server wrote it")
