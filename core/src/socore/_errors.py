"""One error hierarchy, carrying the HTTP status, the code and the place."""

from typing import ClassVar


class CoreError(Exception):
    """Any failure that core reports. `param` names a request field, `pointer` a place in a schema."""

    status: ClassVar[int] = 500
    default_code: ClassVar[str] = "internal_error"

    def __init__(
        self, message: str, *, param: str | None = None, pointer: str | None = None, code: str | None = None
    ) -> None:
        super().__init__(message)
        self.message = message
        self.param = param
        self.pointer = pointer
        self.code = code or self.default_code


class ConfigError(CoreError):
    """The settings, the model or the machine do not allow a start."""

    default_code = "invalid_configuration"


class RequestError(CoreError):
    """The request cannot be served as it stands."""

    status = 400
    default_code = "invalid_request"


class ConstraintError(RequestError):
    """A constraint is malformed, unsatisfiable, too costly, or beyond every permitted backend."""

    default_code = "invalid_constraint"


class GenerationError(CoreError):
    """Generation began but could not produce a reply that satisfies the constraint."""

    status = 422
    default_code = "constraint_not_satisfied"


class UnavailableError(CoreError):
    """The server is full, draining or stopped. The same request may succeed later."""

    status = 503
    default_code = "unavailable"
