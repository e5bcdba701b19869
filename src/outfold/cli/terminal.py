"""Printing users' text without letting it act on the terminal."""

import sys

from outfold.cli.flags import with_flags
from outfold.figures import inert


def say(message: str) -> None:
    """A message for the user, on standard error so that piped output stays clean."""
    print("\n".join(map(inert, with_flags(message).split("\n"))), file=sys.stderr)
