"""Mistakes that a user can mend."""

import sysconfig
import traceback
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path

# Names from other programs and papers, where the nearest spelling would be something else.
_SYNONYMS = {"1pl": "rasch", "mh": "mantel-haenszel", "lrt": "lr", "lm": "score", "fdr": "bh"}


class DifsimError(Exception):
    """A fault in the input or its surroundings. The message names the cause and the mend."""


class StudyError(DifsimError, ValueError):
    """A study is malformed or impossible."""


def describe(error: BaseException) -> str:
    """An exception on one line, with the innermost place in the user's own code."""
    frames = traceback.extract_tb(error.__traceback__)
    theirs = (
        str(Path(__file__).parent),
        sysconfig.get_path("stdlib"),
        sysconfig.get_path("purelib"),
    )
    own = [frame for frame in frames if not frame.filename.startswith((*theirs, "<frozen"))]
    place = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
    return f"{type(error).__name__}: {error}{place}"


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that offers the nearest choice, or all of them if none is near."""
    by_folded = {choice.casefold(): choice for choice in choices}
    word = word.casefold()
    word = _SYNONYMS[word] if _SYNONYMS.get(word) in by_folded else word
    if nearest := get_close_matches(word, by_folded, n=1):
        return f"Did you mean {by_folded[nearest[0]]!r}?"
    return f"Choose from {', '.join(by_folded.values())}."
