import pytest
import scipy.linalg  # noqa: F401  (loaded now, so that its BLAS is limited too)
from threadpoolctl import threadpool_limits


@pytest.fixture(scope="session", autouse=True)
def one_blas_thread():
    """As on the workers. On a busy machine, threads make small products many times slower."""
    with threadpool_limits(1):
        yield
