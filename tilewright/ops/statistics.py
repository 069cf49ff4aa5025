"""The reductions that normalization layers need in training."""

from algorithms.families.reduction.statistics import DeviceStatistics, DeviceSumProducts
from tilewright.ops.templates import make_array_function

normalization_statistics = make_array_function(DeviceStatistics)
sum_products = make_array_function(DeviceSumProducts)
