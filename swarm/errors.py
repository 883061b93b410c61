"""Every error that Roach Swarm raises on purpose. Each message is one line that a user can act on."""


class SwarmError(Exception):
    """The base of all the others."""


class BadInput(SwarmError, ValueError):
    """An argument, file or setting cannot be used as it is."""


class TooLarge(BadInput):
    """Something is over a documented limit."""


class Unauthorized(SwarmError):
    """A token is unknown or has expired."""


class Unavailable(SwarmError):
    """The database, the MCP server or a download did not answer."""


class NotMigrated(SwarmError):
    """The database lacks our tables."""


class Conflict(SwarmError):
    """Someone else appended to the thread first."""


class ThreadBusy(SwarmError):
    """The thread belongs to a run that has not ended."""


class LeaseLost(SwarmError):
    """The fleet took this worker for dead, and its runs now belong to others."""


class BlockedType(SwarmError):
    """Stored state names a class that may not be constructed."""


class DamagedJournal(SwarmError):
    """A record names another that is not there."""


class ModelFailed(SwarmError):
    """The model is not configured, cannot be reached, or missed its deadline."""


class ToolFailed(SwarmError):
    """An MCP tool refused a call or could not complete it."""


def first_line(error: BaseException) -> str:
    """The part of a library's message that fits in one of ours."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)
