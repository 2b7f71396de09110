"""Computing a study's cells on Dask, into a store."""

from difsim.execute.driver import run

__all__ = ["run"]
