"""The ``[published]`` section: the results that a study sets out to reproduce."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field, model_validator

from difsim.study.files import read_rows
from difsim.study.section import Count, Number, Section


class Published(Section):
    """Published values. A file's rows are read into ``values``.

    Each has an ``outcome``, a ``method``, a ``value``, the factors' levels and perhaps a ``table``.
    They stay as printed, because the last digit tells how much they were rounded.
    """

    model_config = ConfigDict(title="under [published]")

    source: str = ""
    file: str | None = None
    values: tuple[dict[str, str], ...] = Field(repr=False)
    replications: Annotated[Count, Field(ge=1)]
    unjudged: tuple[str, ...] = ()  # outcomes to show but not to judge
    ranges: dict[str, tuple[Number, Number]] = Field({})  # outcomes known only by their range

    @classmethod
    def prepare(cls, table: dict[str, Any], folder: Path) -> dict[str, Any]:
        if "file" in table:
            table["values"] = list(read_rows(folder / str(table.pop("file")), ["outcome"]).values())
        return table

    @model_validator(mode="after")
    def _check_columns(self) -> Self:
        for row in self.values:
            if lacking := {"outcome", "method", "value"} - row.keys():
                raise ValueError(f"the values have no column {min(lacking)!r}")
            row["value"] = row["value"].replace(",", ".")
            float(row["value"])
        return self
