"""Declares a convolution kernel as a type, then describes, runs, checks and times it."""

import time

import numpy as np

import tilewright as tw
from algorithms import ConvBuilder, Portable, Tensor, Vector, Wgmma
from algorithms.geometry import Geometry
from algorithms.opencl.devices import resolve
from concepts import FP16, FP32, GKYXC, NHWGC, NHWGK, ConvSignature, Forward
from reflect import describe
from tilewright import oracle
from tilewright.accuracy import check_accuracy

# What to compute: a 2D convolution of fp16 tensors, channels last, summed in fp32.
signature = ConvSignature(
    spatial_dim=2, direction=Forward, data_type=FP16, input=NHWGC, weight=GKYXC, output=NHWGK
)

# How to compute it: an algorithm that suits the device.
device = resolve()
target = device.target
algorithm: Vector | Wgmma | Portable
if not target.is_gpu:
    algorithm = Vector(width=target.vector_bytes // 4, rows=6, vectors=target.vector_registers // 8)
elif target.sm == 90:
    algorithm = Wgmma(m_per_block=128, n_per_block=256)
else:
    algorithm = Portable(m_per_block=64, n_per_block=64, k_per_block=16, m_per_item=4, n_per_item=4)

# The subscription checks the two against each other, and gives a class.
Kernel = ConvBuilder[signature, algorithm].Instance
print(describe(Kernel).detailed())

# A 3 × 3 layer from the middle of a ResNet. The axes are in the layouts' order, with one group.
batch, side, channels = 32, 14, 256
rng = np.random.default_rng(0)
images = rng.standard_normal((batch, side, side, 1, channels)).astype(np.float16)
filters = rng.standard_normal((1, channels, 3, 3, channels)).astype(np.float16)
x = Tensor[FP16, NHWGC].from_numpy(images)
w = Tensor[FP16, GKYXC].from_numpy(filters)
conv = Kernel()
y = conv.run(x, w, padding=1)

# The oracle works in float64 on the host, with the channels as the second axis.
a, b, result = (
    np.moveaxis(t, -1, 1) for t in (images[..., 0, :], filters[0], y.numpy()[..., 0, :])
)
geometry, depth = Geometry.of((side, side), (3, 3), padding=1), 3 * 3 * channels
verdict = check_accuracy(
    result.astype(np.float64),
    expected=oracle.conv(a, b, geometry, groups=1),
    magnitude=oracle.conv(abs(a), abs(b), geometry, groups=1),
    depth=depth,
    data_type=FP16,
    accumulation=FP32,
)
if not verdict:
    raise SystemExit(verdict.objections[0])
print(f"\nAll {result.size:,} values match the float64 oracle.")


def seconds_per_call(calls: int = 10) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        conv.run(x, w, padding=1, out=y)  # This only enqueues the work.
    tw.synchronize()
    return (time.perf_counter() - start) / calls


seconds = min(seconds_per_call() for _ in range(5))
print(f"{device}: {seconds * 1e3:.3g} ms, {2 * result.size * depth / seconds / 1e9:,.0f} GFLOP/s")
