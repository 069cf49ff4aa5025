"""CK's split-K tests. See `--param-mask` and `--instance-index` in `pytest --help`."""

import itertools

import pytest

import tilewright as tw
from algorithms import GemmXdlSplitKBuilder
from concepts import FP16, FP32, ColumnMajor, GemmSignature, RowMajor

K_BATCHES = 1, 2, 3, 5, 8
N = 512
CASES = {
    "SmallM": (range(1, 7), 320),
    "MidLargeM": ((127, 255, 312, 799, 1573), 320),
    "PaddK": ((127,), 437),
    "Regular": ((512,), 512),
}
LAYOUTS = {
    "MK_KN": (RowMajor, RowMajor),
    "MK_NK": (RowMajor, ColumnMajor),
    "KM_KN": (ColumnMajor, RowMajor),
    "KM_NK": (ColumnMajor, ColumnMajor),
}


@pytest.fixture
def k_batches(request):
    mask = request.config.getoption("param_mask")
    enabled = [count for bit, count in enumerate(K_BATCHES) if mask >> bit & 1]
    assert enabled, "--param-mask enables no split-K count, so nothing would run"
    return enabled


def check_split_k(data_type, layout, m, k, k_batch, **keywords):
    a, b = LAYOUTS[layout]
    strides = k if a is RowMajor else m, N if b is RowMajor else k, N
    types = data_type, data_type, FP32, data_type
    flags = {"do_verification": True, "init_method": 1, "do_log": False, "time_kernel": False}
    result = tw.profile_gemm_splitk(
        *(*types, a, b, RowMajor, *flags.values(), m, N, k, *strides, k_batch, 1, 10), **keywords
    )
    assert result, result


def get_ck_kernels(data_type, layout):
    return list(GemmXdlSplitKBuilder.instances(GemmSignature(data_type, *LAYOUTS[layout])))


def parametrize_all_cases(test):
    for name, values in ("case", CASES), ("layout", LAYOUTS), ("data_type", (FP16, FP32)):
        test = pytest.mark.parametrize(name, values)(test)
    return test


@pytest.mark.slow
@parametrize_all_cases
def test_split_k(data_type, layout, case, k_batches, request):
    """Builds are slow, so without --instance-index one CK kernel runs all cases of a layout."""
    index = request.config.getoption("instance_index")
    keywords = {"instance_index": index}
    if index is None:
        unaligned = tw.Problem(127, N, 437)
        padded_kernels = [
            kernel for kernel in get_ck_kernels(data_type, layout) if kernel.supports(unaligned)
        ]
        keywords = {"kernels": padded_kernels[:1]}
    rows, k = CASES[case]
    for m, k_batch in itertools.product(rows, k_batches):
        check_split_k(data_type, layout, m, k, k_batch, **keywords)


@pytest.mark.exhaustive
@pytest.mark.parametrize(("data_type", "layout"), [(FP16, "MK_NK"), (FP32, "KM_KN")])
def test_split_k_on_each_of_cks_kernels(data_type, layout, k_batches):
    for k_batch in k_batches:
        check_split_k(
            data_type, layout, 512, 512, k_batch, kernels=get_ck_kernels(data_type, layout)
        )
