"""The errors that users can cause. The command prints these without a traceback."""

import re

# Control characters, those that reverse the direction of text, and the bytes of names that are not UTF-8.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """One line that cannot drive a terminal, whatever the names in it hold."""
    return _UNPRINTABLE.sub(lambda found: " " if found[0] in "\n\t" else ascii(found[0])[1:-1], text)


class IswError(Exception):
    """Base of every error that this package raises on purpose."""

    def __str__(self) -> str:
        return printable(super().__str__())


class InputError(IswError, ValueError):
    """An argument or file cannot be used. The message names it, what arrived and what to do."""


class MissingFileError(InputError, FileNotFoundError):
    """An input file does not exist."""


class ConvergenceError(IswError, RuntimeError):
    """An iterative solver did not reach its tolerance."""
