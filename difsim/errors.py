"""Mistakes that a user can mend."""

from collections.abc import Iterable
from difflib import get_close_matches


class DifsimError(Exception):
    """A fault in the input or its surroundings. The message names the cause and the mend."""


class StudyError(DifsimError, ValueError):
    """A study is malformed or impossible."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that offers the nearest choice, or all of them if none is near."""
    by_folded = {choice.casefold(): choice for choice in choices}
    if nearest := get_close_matches(word.casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[nearest[0]]!r}?"
    return f"Choose from {', '.join(by_folded.values())}."
