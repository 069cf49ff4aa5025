"""GEMM and convolution on any OpenCL device, for people who want the answer and not the kernel.

Each name is imported on its first use, so that importing the package costs next to nothing.
"""

import importlib
from typing import TYPE_CHECKING

from tilewright.shadowing import require_own_packages

require_own_packages()

_EXPORTS = {
    "algorithms": ["ConvProblem", "Problem"],
    "algorithms.runtime.arrays": ["DeviceArray"],
    "algorithms.runtime.prepacked": ["PrepackedArray", "prepack"],
    "algorithms.runtime.transfers": ["to_device"],
    "algorithms.opencl.devices": ["Device", "devices"],
    "tilewright.ops.convolution": [
        "conv",
        "conv_backward_data",
        "conv_backward_weight",
        "conv_transpose",
    ],
    "tilewright.ck.dispatcher": ["Dispatcher", "DispatchError"],
    "tilewright.ck.default_registry": ["default_registry"],
    "tilewright.selection.candidates": ["forget_plans"],
    "tilewright.ck.instances": ["KernelInstance", "TypedInstance"],
    "tilewright.ck.keys": ["KernelKey"],
    "tilewright.ck.registry": ["Registry"],
    "tilewright.ops.templates": ["make_array_function"],
    "tilewright.ops.depth_first": ["expand_depthwise", "inverted_residual", "mlp"],
    "tilewright.ops.gemm": ["matmul"],
    "tilewright.ops.elementwise": ["elementwise"],
    "tilewright.ops.normalization": ["layer_norm", "rms_norm", "softmax"],
    "tilewright.ops.pooling": ["avg_pool", "max_pool"],
    "tilewright.ops.reduction": ["reduce"],
    "tilewright.ops.statistics": ["normalization_statistics", "sum_products"],
    "algorithms.runtime.loader": ["synchronize"],
    "tilewright.ck.profiler": [
        "profile_gemm_splitk",
        "profile_grouped_conv_bwd_data",
        "profile_grouped_conv_bwd_weight",
        "profile_grouped_conv_fwd",
    ],
    "tilewright.profiling.profiler": ["profile"],
    "tilewright.selection.explain": ["explain"],
    "tilewright.tuning.retuning": ["retune_stale"],
    "tilewright.selection.store": ["Store"],
    "tilewright.tuning.sweeps": ["sweep"],
    "tilewright.tuning.tuner": ["tune"],
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}

if TYPE_CHECKING:
    from algorithms import ConvProblem as ConvProblem
    from algorithms import Problem as Problem
    from algorithms.opencl.devices import Device as Device
    from algorithms.opencl.devices import devices as devices
    from algorithms.runtime.arrays import DeviceArray as DeviceArray
    from algorithms.runtime.loader import synchronize as synchronize
    from algorithms.runtime.prepacked import PrepackedArray as PrepackedArray
    from algorithms.runtime.prepacked import prepack as prepack
    from algorithms.runtime.transfers import to_device as to_device
    from tilewright.ck.default_registry import default_registry as default_registry
    from tilewright.ck.dispatcher import Dispatcher as Dispatcher
    from tilewright.ck.dispatcher import DispatchError as DispatchError
    from tilewright.ck.instances import KernelInstance as KernelInstance
    from tilewright.ck.instances import TypedInstance as TypedInstance
    from tilewright.ck.keys import KernelKey as KernelKey
    from tilewright.ck.profiler import profile_gemm_splitk as profile_gemm_splitk
    from tilewright.ck.profiler import (
        profile_grouped_conv_bwd_data as profile_grouped_conv_bwd_data,
    )
    from tilewright.ck.profiler import (
        profile_grouped_conv_bwd_weight as profile_grouped_conv_bwd_weight,
    )
    from tilewright.ck.profiler import profile_grouped_conv_fwd as profile_grouped_conv_fwd
    from tilewright.ck.registry import Registry as Registry
    from tilewright.ops.convolution import conv as conv
    from tilewright.ops.convolution import conv_backward_data as conv_backward_data
    from tilewright.ops.convolution import conv_backward_weight as conv_backward_weight
    from tilewright.ops.convolution import conv_transpose as conv_transpose
    from tilewright.ops.depth_first import expand_depthwise as expand_depthwise
    from tilewright.ops.depth_first import inverted_residual as inverted_residual
    from tilewright.ops.depth_first import mlp as mlp
    from tilewright.ops.elementwise import elementwise as elementwise
    from tilewright.ops.gemm import matmul as matmul
    from tilewright.ops.normalization import layer_norm as layer_norm
    from tilewright.ops.normalization import rms_norm as rms_norm
    from tilewright.ops.normalization import softmax as softmax
    from tilewright.ops.pooling import avg_pool as avg_pool
    from tilewright.ops.pooling import max_pool as max_pool
    from tilewright.ops.reduction import reduce as reduce
    from tilewright.ops.statistics import normalization_statistics as normalization_statistics
    from tilewright.ops.statistics import sum_products as sum_products
    from tilewright.ops.templates import make_array_function as make_array_function
    from tilewright.profiling.profiler import profile as profile
    from tilewright.selection.candidates import forget_plans as forget_plans
    from tilewright.selection.explain import explain as explain
    from tilewright.selection.store import Store as Store
    from tilewright.tuning.retuning import retune_stale as retune_stale
    from tilewright.tuning.sweeps import sweep as sweep
    from tilewright.tuning.tuner import tune as tune
else:
    __all__ = sorted(_MODULES)

    def __getattr__(name):
        if name in ("testing", "torch"):
            return importlib.import_module(f"tilewright.{name}")
        if name not in _MODULES:
            raise AttributeError(f"module 'tilewright' has no attribute {name!r}")
        globals()[name] = value = getattr(importlib.import_module(_MODULES[name]), name)
        return value

    def __dir__():
        return sorted({*globals(), *_MODULES})
