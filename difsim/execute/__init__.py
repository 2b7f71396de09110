"""Running a study on Dask."""
