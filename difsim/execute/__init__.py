"""Computing a study's cells on Dask, into a store."""

from typing import TYPE_CHECKING

from difsim.lazy import on_first_use

__all__ = ["dry_run", "run"]

if TYPE_CHECKING:
    from difsim.execute.driver import run
    from difsim.execute.estimate import dry_run
else:
    __getattr__ = on_first_use(__name__, driver=["run"], estimate=["dry_run"])
