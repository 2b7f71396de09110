"""Computing a study's cells on Dask, into a store."""

from difsim.execute.driver import run
from difsim.execute.estimate import dry_run

__all__ = ["dry_run", "run"]
