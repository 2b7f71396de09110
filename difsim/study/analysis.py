"""The ``[analysis]`` section, and the entries of ``methods``."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, PlainValidator

from difsim import design
from difsim.errors import suggest
from difsim.itemtests import TESTS
from difsim.methods import parse
from difsim.study import limits
from difsim.study.section import Number, Probability, Section, Word


def _guessing(value: Any) -> float | str:
    if str(value).casefold() == "estimate":
        return "estimate"
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < 1:
        raise ValueError(f'should be "estimate" or a number from 0 to below 1, not {value!r:.60}')
    return float(value)


def _test(name: str) -> str:
    if name not in TESTS:
        raise ValueError(f"unknown test {name!r:.60}. {suggest(name, TESTS)}")
    return name


BetaShape = Annotated[Number, Field(gt=1, le=1e6)]


class AnalysisKeys(Section):
    """The fields of `difsim.design.Analysis`, which holds their defaults."""

    model_config = ConfigDict(title="under [analysis]")

    model: Word[design.Model] | None = None
    guessing: Annotated[Any, PlainValidator(_guessing)] = None
    guessing_prior: tuple[BetaShape, BetaShape] | None = None
    estimator: Word[design.Estimator] | None = None
    information: Word[design.Information] | None = None
    anchoring: Word[design.Anchoring] | None = None
    linking: Word[design.Linking] | None = None
    test: Word[Annotated[str, AfterValidator(_test)]] | None = None
    effect: Word[design.Effect] | None = None
    alpha: Probability | None = None
    screening_alpha: Probability | None = None
    adjust: Word[design.Adjustment] | None = None

    def written(self) -> dict[str, Any]:
        """The keys that the study gives."""
        return {key: value for key, value in self if value is not None}


Text = Annotated[str, Field(min_length=1, max_length=limits.LABEL_CHARACTERS)]


class MethodTable(AnalysisKeys):
    """A method with its label and its own analysis keys."""

    method: Annotated[Text, AfterValidator(lambda name: str(parse(name)))]
    label: Text | None = None
    name: None = None  # another spelling of `method`

    @classmethod
    def prepare(cls, table: dict[str, Any], folder: Path) -> dict[str, Any]:
        if "name" in table and "method" not in table:
            table["method"] = table.pop("name")
        return table

    def procedure(self, shared: AnalysisKeys) -> design.Procedure:
        keys = shared.written() | self.written()
        method = keys.pop("method")
        return design.Procedure(keys.pop("label", method), method, design.Analysis(**keys))


MethodEntry = Annotated[
    MethodTable, BeforeValidator(lambda entry: {"method": entry} if type(entry) is str else entry)
]
