"""Reading a response file into a table. No cell is interpreted here."""

import csv
import io
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from difsim.detection.columns import find, listed, name_key, tidy
from difsim.errors import DifsimError

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PACKAGES = {
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".dta": "read_dta",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}
SEPARATORS = "\t;,| "
HEADER_LINES = 100  # within which the header is looked for
MAX_BYTES = 2_000_000_000
MAX_COLUMNS = 5000


def read(path: Path, group: str, sheet: str | None = None) -> pd.DataFrame:
    """The file's table, whose header is the first row that names the ``group`` column.

    Its ``attrs["labels"]`` holds any value labels, by column.
    """
    suffix = path.suffix.casefold()
    if not path.exists() or path.is_dir():
        raise DifsimError(f"There is no file named {path}. Give the path of a response file.")
    if path.stat().st_size > MAX_BYTES:
        raise DifsimError(f"{path} is past the limit of {MAX_BYTES:,} bytes. Give a sample of it.")
    if sheet is not None and suffix not in WORKBOOKS:
        raise DifsimError(f"{path} is not a workbook, so leave out --sheet.")
    try:
        if suffix in WORKBOOKS:
            return _workbook(path, group, sheet)
        if suffix in PACKAGES:
            return _package(path, PACKAGES[suffix])
        if suffix in (".parquet", ".pq"):
            return pd.read_parquet(path)
        return _delimited(path, group)
    except (DifsimError, MemoryError):
        raise
    except Exception as error:  # each library has errors of its own
        raise DifsimError(
            f"Cannot read {path} ({error!s:.200}). Check that the file is whole and that its "
            "extension names its format, or save it as CSV."
        ) from error


def _package(path: Path, reader: str) -> pd.DataFrame:
    import pyreadstat

    frame, about = getattr(pyreadstat, reader)(str(path))
    frame.attrs["labels"] = about.variable_value_labels
    return frame


def _workbook(path: Path, group: str, sheet: str | None) -> pd.DataFrame:
    from python_calamine import CalamineWorkbook, CellError

    grids = {}
    with CalamineWorkbook.from_path(path) as book:
        for name in [find(sheet, book.sheet_names, "sheet")] if sheet else book.sheet_names:
            cells = book.get_sheet_by_name(name, load_merged_cells=False)
            grids[name] = [
                [cell.value if isinstance(cell, CellError) else cell for cell in row]
                for row in cells.to_python(preserve_errors=True)
            ]
    tops = {name: grid[:HEADER_LINES] for name, grid in grids.items()}
    starts = {name: at for name, top in tops.items() if (at := _header_row(top, group)) is not None}
    if not starts:
        raise _no_header(path, group, [row for rows in tops.values() for row in rows])
    if len(starts) > 1:
        raise DifsimError(
            f"The sheets {listed(starts)} of {path} each have a column {group!r}. "
            "Choose one with --sheet."
        )
    [(name, start)] = starts.items()
    return pd.DataFrame(grids[name][start + 1 :], columns=tops[name][start], dtype=object)


def _delimited(path: Path, group: str) -> pd.DataFrame:
    import pyarrow as pa
    import pyarrow.csv
    from charset_normalizer import from_bytes

    with pa.input_stream(path) if path.is_file() else path.open("rb") as stream:
        raw = stream.read()
    decoded = from_bytes(raw, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    text = str(decoded or "").removeprefix("\ufeff").rstrip("\x1a")
    if decoded is None or "\0" in text:
        raise DifsimError(
            f"{path} is not text. Save it as CSV in UTF-8, or give it the extension of its "
            f"format: {', '.join([*WORKBOOKS, '.parquet', *PACKAGES])}."
        )
    lines = list(islice(io.StringIO(text[:5_000_000], newline=""), HEADER_LINES))
    separator, start, names = _layout(path, lines, group)
    ragged = []

    def on_ragged(row: Any) -> str:
        if row.text.strip(SEPARATORS) and not row.text.startswith("#") and row.actual_columns > 1:
            ragged.append(row)
        return "error" if ragged else "skip"

    places = list(map(str, range(len(names))))
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(f"{text[sum(map(len, lines[: start + 1])) :]}\n".encode()),
            pyarrow.csv.ReadOptions(column_names=places, use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, invalid_row_handler=on_ragged
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(places, pa.dictionary(pa.int32(), pa.string()))
            ),
        )
    except pa.ArrowInvalid:
        if not ragged:
            raise
        raise DifsimError(
            f"{path}: row {ragged[0].number} below the header has {ragged[0].actual_columns} "
            f"cells where {len(names)} are expected ({ragged[0].text!r:.60}). Give it a cell for "
            "each column, empty where there is no answer."
        ) from None
    return table.to_pandas().set_axis(names, axis=1)


def _layout(path: Path, lines: list[str], group: str) -> tuple[str, int, list[str]]:
    """The separator, the header's line, and a name for each cell of a row."""
    splits = {
        separator: [
            next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            for line in lines
        ]
        for separator in SEPARATORS
    }
    for separator, rows in splits.items():
        start = _header_row(rows, group)
        # Any title splits at its spaces, so a space is the separator only if no other is.
        if start is None or (separator == " " and set(lines[-1]) & set(SEPARATORS[:-1])):
            continue
        names, body = rows[start], [row for row in rows[start + 1 :] if len(row) > 1]
        if len(names) > MAX_COLUMNS:
            raise DifsimError(f"{path} is past the limit of {MAX_COLUMNS:,} columns.")
        if not body:
            raise DifsimError(f"{path} has no rows below its header. Give a row for each person.")
        widths = {len(row) for row in body}
        if widths == {len(names) + 1}:  # R gives its row names no heading
            names = ["", *names] if any(row[-1] for row in body) else [*names, ""]
        elif widths == {len(names) - 1} and not names[-1]:
            names = names[:-1]
        return separator, start, names
    raise _no_header(path, group, [row for s in SEPARATORS[:-1] for row in splits[s]])


def _header_row(rows: list[list[Any]], group: str) -> int | None:
    """The widest row that names the group, since a title or a note might name it too."""
    widths = [
        sum(bool(tidy(cell)) for cell in row) * (name_key(group) in map(name_key, row))
        for row in rows
    ]
    return widths.index(max(widths)) if max(widths, default=0) > 1 else None


def _no_header(path: Path, group: str, rows: list[list[Any]]) -> DifsimError:
    cells = max(([tidy(cell) for cell in row if tidy(cell)] for row in rows), key=len, default=[])
    if len(cells) > 1:
        find(group, cells)
    return DifsimError(
        f"{path} has no header with a column named {group!r}. It needs a row of names, and "
        "cells parted by commas, semicolons or tabs."
    )
