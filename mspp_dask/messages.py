"""Makes text safe to show or store: without the credentials in URLs, or control characters."""

import re
from urllib.parse import unquote

MASK = "***"
# A password may hold slashes, as S3 keys do. A query may be a signature.
_USER = re.compile(r"(?<=://)(?:[^\s/@:]*:[^\s@]*|[^\s/@]+)(?=@)")
_QUERY = re.compile(r"(://[^\s?]*\?)([^\s\"']*[^\s\"'.,:;)])")
_SHORTEST = 6  # Masking every "a" or "1" would garble the text.

_known: set[str] = set()


def remember_secrets(url: str) -> None:
    """Hide this URL's secrets even where a library quotes them without the rest of it."""
    found = [user.rpartition(":")[2] for user in _USER.findall(url)]
    found += [part for password in found for part in password.split("/")]
    for _, query in _QUERY.findall(url):
        found += [pair.partition("=")[2] for pair in query.split("&")]
    _known.update(
        form for each in found for form in (each, unquote(each)) if len(form) >= _SHORTEST
    )


def hide_secrets(text: str) -> str:
    """Mask the passwords and query strings of the URLs in `text`."""
    text = _QUERY.sub(rf"\1{MASK}", _USER.sub(MASK, text))
    for secret in sorted(_known, key=len, reverse=True):
        text = text.replace(secret, MASK)
    return text


def printable(text: str, keep: str = "") -> str:
    r"""Spell out the control characters that are not in `keep`, so that no terminal obeys them.

    >>> print(printable("a\x1b[2J"))
    a\x1b[2J
    """
    return "".join(
        each if each.isprintable() or each in keep else repr(each)[1:-1] for each in text
    )


def safe(message: str) -> str:
    """Prepare a message of one or more lines for a terminal or a log."""
    return printable(hide_secrets(message), keep="\n")
