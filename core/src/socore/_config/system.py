"""What the server needs of the operating system."""

from importlib.util import find_spec

from socore._errors import ConfigError


def require_posix() -> None:
    """Compile workers are started, limited and ended with calls that Windows lacks."""
    if not (find_spec("fcntl") and find_spec("resource")):
        raise ConfigError(
            "core needs a POSIX system such as Linux. On Windows, run it in WSL 2 or a container."
        )
