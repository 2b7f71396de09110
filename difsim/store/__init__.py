"""Results on disk: a Zarr store that is written as a run goes, and is always safe to open."""

from difsim.store.merging import merge
from difsim.store.reading import block_of, errors_of, factors, open, planned, study_of
from difsim.store.variables import VARIABLES

__all__ = ["VARIABLES", "block_of", "errors_of", "factors", "merge", "open", "planned", "study_of"]
