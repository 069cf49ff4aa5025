"""A roofline plot: throughput against arithmetic intensity, with measured ceilings."""

import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyopencl as cl
from matplotlib.figure import Figure

from algorithms import Problem
from algorithms.opencl.devices import Device
from algorithms.problems import BaseProblem
from algorithms.runtime.arrays import empty
from concepts import U8, ColumnMajor, DataType, GemmSignature, RowMajor
from tilewright.problems.settings import Settings
from tilewright.profiling.profiler import profile
from tilewright.profiling.trials import Trial
from tilewright.selection.ranking import rank_choices


def draw_roofline(
    path: Path, device: Device, best_trials: Sequence[tuple[BaseProblem, Trial | None]]
) -> None:
    """Each point is labelled with its problem's number in the results table."""
    points = {
        number: (p.specs[0].data_type, p.num_ops() / p.num_bytes(), best.rates(p)[0])
        for number, (p, best) in enumerate(best_trials, 1)
        if best
    }
    if not points:
        raise ValueError(f"{path} was not drawn, because nothing was timed")
    figure = Figure(figsize=(8, 5), layout="constrained")
    axes = figure.subplots()
    bandwidth = _measure_copy_bandwidth(device)
    for data_type in dict.fromkeys(point_type for point_type, _, _ in points.values()):
        peak = _measure_gemm_tflops(device, data_type)
        ridge = peak * 1e12 / bandwidth
        typed_points = {
            number: (x, y)
            for number, (point_type, x, y) in points.items()
            if point_type is data_type
        }
        xs, ys = np.transpose(list(typed_points.values()))
        intensities = np.array([min(*xs, ridge) / 4, ridge, max(*xs, ridge) * 4])
        label = f"{data_type.name}: large GEMM {peak:.3g} TFLOP/s, copy {bandwidth / 1e9:,.0f} GB/s"
        (roof,) = axes.loglog(intensities, np.minimum(intensities / ridge, 1) * peak, label=label)
        axes.scatter(xs, ys, color=roof.get_color())
        for number, point in typed_points.items():
            axes.annotate(str(number), point, (4, 4), textcoords="offset points", fontsize=8)
    axes.set(xlabel="operations per byte", ylabel="TFLOP/s")
    axes.set_title(device.name, parse_math=False)
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    figure.savefig(path)


def _measure_gemm_tflops(device: Device, data_type: type[DataType]) -> float:
    size = 4096 if device.target.is_gpu else 768
    problem = Problem(size, size, size, GemmSignature(data_type, RowMajor, ColumnMajor), device)
    result = profile(problem, [next(rank_choices(problem))], Settings(iterations=5))
    if result.best is None:
        raise ValueError(f"the compute ceiling could not be measured: {result}")
    return result.best.rates(problem)[0]


def _measure_copy_bandwidth(device: Device) -> float:
    """The best of five buffer copies, in bytes read and written per second."""
    size = min(128 * 2**20, device.target.max_buffer_bytes)
    source, destination = (empty((size,), U8, device).buffer for _ in range(2))
    cl.enqueue_fill_buffer(device.queue, source, np.ones(1, np.uint8), 0, size)
    rates = []
    for _ in range(5):
        device.synchronize()
        start = time.perf_counter()
        cl.enqueue_copy(device.queue, destination, source, byte_count=size)
        device.synchronize()
        rates.append(2 * size / (time.perf_counter() - start))
    return max(rates)
