import pytest

from algorithms.runtime.loader import resolve_device


@pytest.fixture(autouse=True)
def require_cpu():
    if resolve_device(None).target.is_gpu:
        pytest.skip("the depth-first kernels run only on CPUs")
