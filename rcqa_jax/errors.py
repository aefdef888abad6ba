"""The errors that end a command with one message and no traceback."""

from collections.abc import Iterable


class InputError(ValueError):
    """A mistake in a file, a setting or an argument. The message names the place, the cause and the way out."""


class DivergedError(ArithmeticError):
    """Training met a loss, a gradient or a weight that is not finite."""


def first_few(names: Iterable[str], limit: int = 3) -> str:
    names = list(names)
    return ", ".join(names[:limit]) + (", ..." if len(names) > limit else "")
