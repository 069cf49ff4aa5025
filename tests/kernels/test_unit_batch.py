"""A batch of one image."""

import numpy as np

import tilewright as tw
from algorithms.opencl.target import AVX2
from tilewright.selection.ranking import rank_by_estimate


def test_a_batch_of_one_shares_a_padded_convolutions_program():
    weight = np.empty((16, 3, 3, 1), np.float32)
    single, batched = (
        tw.conv.get_problem(
            np.empty((size, 56, 56, 16), np.float32),
            weight,
            padding=1,
            groups=16,
            channels_last=True,
        )
        for size in (1, 8)
    )
    kernel = rank_by_estimate(batched.with_device(AVX2))[0].kernel
    assert kernel.schedule(single, AVX2).sources == kernel.schedule(batched, AVX2).sources
