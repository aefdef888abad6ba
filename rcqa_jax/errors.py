"""The errors that end a command with one message and no traceback."""

from collections.abc import Iterable


class InputError(ValueError):
    """A mistake in a file, a setting or an argument. The message names the place, the cause and the way out."""


class DownloadError(InputError):
    """The command line adds the commands that work without a network."""

    def __init__(self, what: str, error: Exception) -> None:
        cause = type(error).__name__ if len(str(error)) > 200 else str(error)
        super().__init__(f"could not download {what} ({cause}). Nothing partial was kept, so it is safe to try again.")


class UnreadableError(InputError):
    """A document that gives no text. The reason is the same for all of its kind, so that they can be counted."""

    def __init__(self, reason: str, advice: str = "") -> None:
        super().__init__(f"{reason}; {advice}" if advice else reason)
        self.reason = reason


class DivergedError(ArithmeticError):
    """Training met a loss, a gradient or a weight that is not finite."""


def first_few(names: Iterable[str], limit: int = 3) -> str:
    names = list(names)
    return ", ".join(names[:limit]) + (", ..." if len(names) > limit else "")
