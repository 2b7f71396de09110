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
from difsim.store.union import Conflict, unite
from difsim.study import Study, limits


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
        try:
            manifest = unite(stored, self.cells)
        except Conflict as conflict:
            raise DifsimError(
                f"{self.path} holds a different study: {conflict}. Give --out a new path."
            ) from None
        return manifest, list(missing(self.path, manifest, self.cells.planned, self.cells.labels))

    def check_extensible(self, stored: Manifest) -> None:
        if not is_reproducible(self.path, stored.with_code(self.cells.study.functions.all())):
            used = stored.software[0]
            raise DifsimError(
                f"This version would compute the cells of {self.path} differently, so the store "
                f"can be read but not extended. Give --out a new path, or install what wrote it: "
                f"difsim {used['difsim']} with numpy {used['numpy']}."
            )


def check_count(name: str, value: object, least: int, most: int) -> None:
    """Raise a DifsimError unless an option is None or a whole number within bounds."""
    if value is not None and not (isinstance(value, Integral) and least <= int(value) <= most):
        raise DifsimError(
            f"{option(name)} should be a whole number from {least} to {most:,}, not {value!r}."
        )


def option(name: str) -> str:
    return "--" + name.replace("_", "-")
