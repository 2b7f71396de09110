"""How far a run has come."""

import xarray as xr

from difsim.outcomes import count_cells
from difsim.outcomes.reduce import FAILURES
from difsim.outcomes.tidy import by_cell
from difsim.present.formats import Table
from difsim.present.layout import listing
from difsim.present.report import Report
from difsim.store import errors_of, factors, study_of

_STATES = ["done", "missing", "failed"]
_HEADINGS = {"not_run": "missing", "missing": "data.missing"}  # the second is a factor


def progress(ds: xr.Dataset) -> Report:
    """The cells that are done, missing and failed (by kind), by condition and method."""
    keys = ["condition", *(_HEADINGS.get(key, key) for key in factors(ds))]
    counted = [*_STATES, *FAILURES]
    cells = by_cell(ds, count_cells(ds)).rename(columns=_HEADINGS)[[*keys, "method", *counted]]
    totals = {key: int(cells[key].sum()) for key in counted}
    total = sum(totals[state] for state in _STATES)
    shown = _STATES + [kind for kind in FAILURES if totals[kind]]

    def counts(title: str, by: list[str], rows: slice | list[bool] = slice(None)) -> Table:
        sums = cells[rows].groupby(by, sort=False)[shown].sum().reset_index()
        return listing(title, sums[by], {key: sums[key].map("{:,}".format) for key in shown})

    parts: list[str | Table] = [
        *filter(None, [study_of(ds).title]),
        counts("Cells by condition", keys),
        counts("Cells by method", ["method"]),
    ]
    # Show both margins together only where they do not tell the whole story.
    uneven = cells.groupby("condition")["missing"].transform("nunique") > 1
    if (rows := uneven | (cells["failed"] > 0)).any():
        parts.append(counts("Where methods failed or lag", [*keys, "method"], rows.tolist()))
    errors = errors_of(ds)
    parts += [f"{method} raised {error}" for method, error in errors.items()]
    parts.append(
        f"{totals['done']:,} of {total:,} cells are done, {totals['missing']:,} missing "
        f"and {totals['failed']:,} failed."
    )
    facts = {"total": total, **totals, "complete": not totals["missing"], "errors": errors}
    return Report(parts, cells, facts)
