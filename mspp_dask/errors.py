"""The errors that users can act on, and how their text is made safe to show."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input or settings. The message names the cause and the cure."""

    def __str__(self) -> str:
        return printable(super().__str__(), keep="\n")


class InputChanged(OSError):
    """An input changed while it was being read. The job can simply be run again."""


def unknown(what: str, given: object, known: Iterable[str]) -> InputError:
    """Return the error for a name that is not among `known`, with the likeliest one."""
    names = list(known)
    close = get_close_matches(str(given).lower(), names, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return InputError(f"Unknown {what} {given!r}.{hint} Choose from: {', '.join(names)}.")


def printable(text: str, keep: str = "") -> str:
    r"""Spell out the control characters that are not in `keep`, so that no terminal obeys them.

    >>> print(printable("a\x1b[2J"))
    a\x1b[2J
    """
    return "".join(
        each if each.isprintable() or each in keep else repr(each)[1:-1] for each in text
    )
