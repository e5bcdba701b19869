"""Printing users' text without letting it act on the terminal."""

import sys
import unicodedata

from outfold.cli.flags import with_flags


def inert(text: object) -> str:
    """The text with control characters and direction overrides spelt out."""
    return "".join(
        ascii(sign)[1:-1] if unicodedata.category(sign) == "Cc" or sign in _BIDI else sign
        for sign in str(text)
    )


_BIDI = "\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"


def say(message: str) -> None:
    """A message for the user, on standard error so that piped output stays clean."""
    print("\n".join(map(inert, with_flags(message).split("\n"))), file=sys.stderr)
