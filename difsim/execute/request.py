"""What a run is asked to do, checked before anything is started or written."""

from dataclasses import dataclass
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Self

from difsim.errors import DifsimError
from difsim.execute.backlog import missing
from difsim.store.agreement import is_reproducible
from difsim.store.manifest import Manifest
from difsim.store.pages import Piece
from difsim.store.union import Conflict, unite, with_edits
from difsim.study import Study, limits
from difsim.study.functions import require_code


@dataclass(frozen=True)
class Request:
    """The cells that a store should hold."""

    path: Path
    cells: Manifest

    @classmethod
    def of(
        cls, study: Study | str | PathLike[str], out: str | PathLike[str] | None, first: int
    ) -> Self:
        """The study's replications, numbered from ``first``, in ``out`` or a store named for it."""
        stem = "study" if isinstance(study, Study) else Path(study).stem
        study = study if isinstance(study, Study) else Study.load(study)
        check_count("first_replication", first, 0, limits.REPLICATIONS - study.replications)
        if "://" in str(out):
            raise DifsimError(f"A store is a folder on this machine's disks, not {out}.")
        path = Path(out or f"{stem}.zarr").expanduser().resolve()
        return cls(path, Manifest.new(study, range(first, first + study.replications)))

    def against(self, stored: Manifest) -> tuple[Manifest, list[Piece]]:
        """The manifest that the store needs, and the cells that it lacks."""
        functions = self.cells.study.functions.all()
        try:
            manifest = unite(with_edits(self.path, stored, functions), self.cells)
        except Conflict as conflict:
            raise DifsimError(
                f"{self.path} holds a different study: {conflict}. Give --out a new path."
            ) from None
        return manifest, list(missing(self.path, manifest, self.cells.planned, self.cells.labels))

    def check_extensible(self, stored: Manifest) -> None:
        """Raise a DifsimError unless this run can compute cells like the stored ones."""
        study = self.cells.study
        generators = {condition.generator for condition in self.cells.planned}
        require_code(f for f in study.functions.generators if f.name in generators)
        require_code(f for procedure in study.procedures for f in procedure.functions)
        if not is_reproducible(self.path, stored, study.functions.all()):
            used = stored.software[0]
            own = (
                " Or the cause is a function of yours, if what it imports has changed, or if it "
                "draws random numbers from elsewhere than `rng` or `data.lots`."
            )
            raise DifsimError(
                f"This version would compute the cells of {self.path} differently, so the store "
                f"can be read but not extended. Give --out a new path, or install what wrote it: "
                f"difsim {used['difsim']} with numpy {used['numpy']}."
                + own
                * bool(study.functions.all())
            )


def check_count(name: str, value: object, least: int, most: int) -> None:
    """Raise a DifsimError unless an option is None or a whole number within bounds."""
    if value is not None and not (isinstance(value, Integral) and least <= int(value) <= most):
        raise DifsimError(
            f"{option(name)} should be a whole number from {least} to {most:,}, not {value!r}."
        )


def option(name: str) -> str:
    return "--" + name.replace("_", "-")
