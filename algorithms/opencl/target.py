"""What kernel generation knows about a device. A target needs no device to be present."""

from collections.abc import Callable

import attrs

from algorithms.opencl.cost import COEFFICIENTS

WARP_SIZE = 32


@attrs.frozen(kw_only=True)
class Target:
    """`local_bytes` is the most that a kernel may declare, and `sm` is NVIDIA's 90 for sm_90.

    `has_bf16_dot` and `has_byte_dot` may be functions, which are called when the fact is needed.
    """

    name: str
    is_gpu: bool
    compute_units: int
    local_bytes: int = 32 * 1024
    max_work_group: int = 256
    max_buffer_bytes: int = 2**63
    vector_bytes: int = 16
    cache_bytes: int = 512 * 1024
    has_fp64: bool = True
    _has_bf16_dot: bool | Callable[[], bool] = False
    sm: int = 0
    supports_tensor_maps: bool = False
    _has_byte_dot: bool | Callable[[], bool] = False

    @property
    def has_bf16_dot(self) -> bool:
        return self._has_bf16_dot() if callable(self._has_bf16_dot) else self._has_bf16_dot

    @property
    def has_byte_dot(self) -> bool:
        return self._has_byte_dot() if callable(self._has_byte_dot) else self._has_byte_dot

    @property
    def vector_registers(self) -> int:
        """On a CPU. AVX and AVX2 have half as many as AVX-512 and NEON."""
        return 16 if self.vector_bytes == 32 else 32

    @property
    def bytes_per_second(self) -> float:
        """The memory bandwidth. Like the times below, it is a cost model's fitted value."""
        values = COEFFICIENTS.values
        gigabytes = values.gpu_bandwidth if self.is_gpu else values.cpu_bandwidth
        return self.compute_units * gigabytes * 1e9

    @property
    def cycle_seconds(self) -> float:
        values = COEFFICIENTS.values
        return 1 / ((values.gpu_clock if self.is_gpu else values.cpu_clock) * 1e9)

    @property
    def launch_seconds(self) -> float:
        """The device's idle time between two kernels."""
        values = COEFFICIENTS.values
        return (values.gpu_launch_latency if self.is_gpu else values.cpu_launch_latency) / 1e6

    def estimate_host_seconds(self, launch_count: int) -> float:
        """The host's time to enqueue one call, which bounds the time of back-to-back calls."""
        values = COEFFICIENTS.values
        return (values.host_call_overhead + values.host_launch_overhead * launch_count) * 1e-6


H100 = Target(
    name="NVIDIA H100",
    is_gpu=True,
    compute_units=132,
    local_bytes=226 * 1024,
    max_work_group=1024,
    cache_bytes=50 * 2**20,
    sm=90,
    supports_tensor_maps=True,
)
A100 = Target(
    name="NVIDIA A100",
    is_gpu=True,
    compute_units=108,
    local_bytes=48 * 1024,
    max_work_group=1024,
    cache_bytes=40 * 2**20,
    sm=80,
)
GENERIC_GPU = Target(name="any OpenCL 1.2 GPU", is_gpu=True, compute_units=32)
# The limits are the lower of those of Intel's runtime and PoCL.
AVX2 = Target(
    name="x86-64 with AVX2",
    is_gpu=False,
    compute_units=8,
    local_bytes=256 * 1024,
    max_work_group=4096,
    vector_bytes=32,
)
AVX512 = attrs.evolve(AVX2, name="x86-64 with AVX-512", vector_bytes=64, cache_bytes=2**20)
AVX512_BF16 = attrs.evolve(
    AVX512, name="x86-64 with AVX-512 BF16", has_bf16_dot=True, has_byte_dot=True
)
NEON = attrs.evolve(AVX2, name="AArch64 with NEON", vector_bytes=16)

TARGETS = {
    "h100": H100,
    "a100": A100,
    "gpu": GENERIC_GPU,
    "avx2": AVX2,
    "avx512": AVX512,
    "avx512_bf16": AVX512_BF16,
    "neon": NEON,
}
