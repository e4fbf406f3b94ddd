"""The errors that users can act on."""

from collections.abc import Iterable
from difflib import get_close_matches

from mspp_dask.messages import safe


class InputError(ValueError):
    """Bad input or settings. The message names the cause and the cure."""

    def __str__(self) -> str:
        return safe(super().__str__())


class InputChanged(OSError):
    """An input changed while it was being read. The job can simply be run again."""


def unknown(what: str, given: object, known: Iterable[str]) -> InputError:
    """Return the error for a name that is not among `known`, with the likeliest one."""
    names = list(known)
    close = get_close_matches(str(given).lower(), names, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return InputError(f"Unknown {what} {given!r}.{hint} Choose from: {', '.join(names)}.")
