"""One exception class for each canonical status code."""


class Error(Exception):
    """The base of all failures. `code` is the canonical status number, as in TensorFlow."""

    code: int = 2


class CancelledError(Error):
    code = 1


class UnknownError(Error):
    code = 2


class InvalidArgumentError(Error):
    code = 3


class DeadlineExceededError(Error):
    code = 4


class NotFoundError(Error):
    code = 5


class AlreadyExistsError(Error):
    code = 6


class PermissionDeniedError(Error):
    code = 7


class ResourceExhaustedError(Error):
    code = 8


class FailedPreconditionError(Error):
    code = 9


class AbortedError(Error):
    code = 10


class OutOfRangeError(Error):
    code = 11


class UnimplementedError(Error):
    code = 12


class InternalError(Error):
    code = 13


class UnavailableError(Error):
    code = 14


class DataLossError(Error):
    code = 15


class UnauthenticatedError(Error):
    code = 16


_BY_CODE = {kind.code: kind for kind in Error.__subclasses__()}
for _kind in (Error, *_BY_CODE.values()):
    _kind.__module__ = "millstream"

_BY_PYTHON_TYPE: dict[type[BaseException], type[Error]] = {
    ValueError: InvalidArgumentError,
    TypeError: InvalidArgumentError,
    StopIteration: OutOfRangeError,
    MemoryError: ResourceExhaustedError,
    NotImplementedError: UnimplementedError,
    KeyboardInterrupt: CancelledError,
}


def _describe(raised: BaseException) -> tuple[int, bytes]:
    """The status code and message for what a custom op raised."""
    kinds = (ours for theirs, ours in _BY_PYTHON_TYPE.items() if isinstance(raised, theirs))
    code = raised.code if isinstance(raised, Error) else next(kinds, UnknownError).code
    message = f"{type(raised).__name__}: {raised}".encode(errors="backslashreplace")
    return code if code in _BY_CODE else UnknownError.code, message


def _from_status(code: int, message: str, cause: BaseException | None) -> BaseException:
    """What to raise for a status, and for the exception of a custom op that led to it."""
    if cause is not None and not isinstance(cause, Exception):
        return cause  # KeyboardInterrupt or SystemExit.
    error = _BY_CODE.get(code, UnknownError)(message)
    if cause is not None:
        error.__cause__ = cause
    return error
