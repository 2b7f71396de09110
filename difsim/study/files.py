"""Reading the small files of a study, as people and spreadsheets save them."""

import csv
import re
from collections.abc import Collection
from pathlib import Path

from difsim.study import limits


def read_text(path: Path) -> str:
    """The file's text, or a ValueError that says why not."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(limits.FILE_BYTES + 1)
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from error
    if len(text) > limits.FILE_BYTES:
        raise ValueError(f"{path} is past the limit of {limits.FILE_BYTES:,} characters")
    if "\0" in text:
        raise ValueError(f"{path} is not UTF-8 text; save it as that")
    return text


def read_rows(path: Path, wanted: Collection[str]) -> dict[int, dict[str, str]]:
    """A delimited file's rows by line number, with lower-case column names.

    The header is the first line that has one of the ``wanted`` columns. Lines above it, empty
    rows and comments are passed over.
    """
    lines = read_text(path).splitlines()
    # A lone column is found with the first separator, so a comma in it stays a decimal mark.
    headers = [
        (start + 1, header, separator)
        for separator in "\t;,| "
        for start, line in enumerate(lines)
        if set(header := [name.casefold() for name in _cells(line, separator)]) & set(wanted)
    ]
    if not headers:
        raise ValueError(f"{path} has no header with a column named {' or '.join(wanted)}")
    # A title may use such a word too, but it has no numbers beneath it.
    return _body(path, lines, *max(headers[:20], key=lambda h: _opens_with_number(lines[h[0] :])))


def _opens_with_number(lines: list[str]) -> bool:
    first = next((line for line in lines if line.strip("\t;,| ")), "")
    return bool(re.search(r"\d", first))


def _cells(line: str, separator: str) -> list[str]:
    try:
        cells = next(csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True))
    except csv.Error as error:
        raise ValueError(str(error)) from None
    return [cell.strip() for cell in cells]


def _body(
    path: Path, lines: list[str], start: int, header: list[str], separator: str
) -> dict[int, dict[str, str]]:
    if twice := [name for name in header if name and header.count(name) > 1]:
        raise ValueError(f"{path} has two columns named {twice[0]!r}")
    rows = {}
    for number, line in enumerate(lines[start:], start + 1):
        cells = _cells(line, separator)
        if not any(cells) or cells[0].startswith("#"):
            continue
        if any(cells[len(header) :]):
            raise ValueError(f"{path}, line {number}: more values than the header has columns")
        rows[number] = dict(zip(header, cells + [""] * len(header), strict=False))
    return rows
