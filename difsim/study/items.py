"""The ``[items]`` section: item parameters from a file, from lists or from distributions."""

import math
import re
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import ConfigDict, PlainValidator, TypeAdapter, ValidationInfo, model_validator

from difsim.design import Distribution, Function, ItemParameter, ItemSource
from difsim.errors import suggest
from difsim.study.files import read_rows
from difsim.study.section import Number, Section

COLUMNS = {"a": ("a", "discrimination"), "b": ("b", "difficulty"), "c": ("c", "guessing")}
BOUNDS = {"a": (0.01, 10.0), "b": (-20.0, 20.0), "c": (0.0, 0.99)}
FAMILIES = {
    "a": ("lognormal", "uniform", "normal"),
    "b": ("normal", "uniform"),
    "c": ("beta", "uniform"),
}

_NUMBERS = TypeAdapter[Any](Number | tuple[Number, ...])


def _parameter(value: Any, info: ValidationInfo) -> ItemParameter:
    name = str(info.field_name)
    if isinstance(value, str):
        return _distribution(name, value)
    numbers = _NUMBERS.validate_python(value)
    for number in numbers if isinstance(numbers, tuple) else [numbers]:
        _check_bounds(name, number)
    return numbers


def _check_bounds(name: str, number: float) -> None:
    low, high = BOUNDS[name]
    if not low <= number <= high:
        raise ValueError(f"{name} = {number:g} is outside {low:g} to {high:g}")


def _distribution(name: str, text: str) -> Distribution:
    number = r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*"
    call = re.fullmatch(rf"\s*(\w+)\s*\({number},{number}\)\s*", text.casefold())
    if not call:
        raise ValueError(f'{text!r:.60} is not a number, a list, or a call like "normal(0, 1)"')
    family, first, second = call[1], float(call[2]), float(call[3])
    if family not in FAMILIES[name]:
        raise ValueError(f"{name} cannot be {family!r}. {suggest(family, FAMILIES[name])}")
    if family == "uniform":
        _check_bounds(name, first)
        _check_bounds(name, second)
    possible = {"uniform": first <= second, "beta": min(first, second) > 0}
    if not possible.get(family, abs(first) <= 20 and 0 <= second <= 10) or math.isinf(second):
        raise ValueError(f"{text!r} has impossible parameters")
    return Distribution(family, first, second)


Parameter = Annotated[Any, PlainValidator(_parameter)]


class Items(Section):
    """Item parameters. A file's columns are read into ``a``, ``b`` and ``c``."""

    model_config = ConfigDict(title="under [items]")

    file: str | None = None
    a: Parameter = None
    b: Parameter = None
    c: Parameter = None
    sample: bool = False

    @classmethod
    def prepare(cls, table: dict[str, Any], folder: Path) -> dict[str, Any]:
        if "file" not in table:
            return table
        try:
            columns = _read_columns(folder / Path(str(table.pop("file"))).expanduser())
        except ValueError as error:
            raise ValueError(f"file: {error}") from error
        return columns | table

    @model_validator(mode="after")
    def _check_table(self) -> Self:
        lengths = {len(p) for p in (self.a, self.b, self.c) if isinstance(p, tuple)}
        if len(lengths) > 1:
            raise ValueError(f"a, b and c list different numbers of items: {sorted(lengths)}")
        if self.sample and not lengths:
            raise ValueError("sample needs a file, or lists of parameters, to sample from")
        return self

    def source(self, generators: tuple[Function, ...]) -> ItemSource:
        given = {key: getattr(self, key) for key in self.model_fields_set}
        return ItemSource(**given, generators=generators)

    def written(self) -> dict[str, Any]:
        """The section as plain values, with no file to read."""
        values = {key: getattr(self, key) for key in sorted(self.model_fields_set)}
        return {
            key: f"{p.family}({p.first!r}, {p.second!r})" if isinstance(p, Distribution) else p
            for key, p in values.items()
        }


def _read_columns(path: Path) -> dict[str, Any]:
    rows = read_rows(path, COLUMNS["b"])
    if not rows:
        raise ValueError(f"{path} has no items below its header")
    header = next(iter(rows.values()))
    columns: dict[str, list[float]] = {}
    for name, spellings in COLUMNS.items():
        for column in [spelling for spelling in spellings if spelling in header][:1]:
            columns[name] = [
                _read_number(name, row[column], f"{path}, line {line}")
                for line, row in rows.items()
            ]
    return columns


def _read_number(name: str, text: str, place: str) -> float:
    # No item parameter reaches a thousand, so a comma can only be a decimal mark.
    try:
        number = float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        raise ValueError(f"{place}: {name} should be a number, not {text!r:.60}") from None
    try:
        _check_bounds(name, number)
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from None
    return number
