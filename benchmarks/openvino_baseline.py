"""OpenVINO as a baseline for forward fp32 convolutions on the CPU. It is an optional dependency."""

import openvino as ov
import openvino.opset13 as operators
import torch

from benchmarks.cases import ConvCase
from benchmarks.measuring import Implementation

_CONFIGURATION = {"INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY"}


def make_conv_baseline(case: ConvCase, x: torch.Tensor, w: torch.Tensor) -> Implementation:
    """The images have the case's layout. The weight is a constant, so its repacking is untimed."""
    geometry, image = case.geometry, case.to_tilewright_order(x).contiguous().numpy()
    node = parameter = operators.parameter(image.shape, ov.Type.f32)
    spatial_axes = range(1, x.ndim - 1)
    if not case.channels_first:
        node = operators.transpose(node, [0, x.ndim - 1, *spatial_axes])
    convolve = operators.convolution
    if case.groups > 1:
        convolve, w = operators.group_convolution, w.reshape(case.groups, -1, *w.shape[1:])
    left, right = zip(*geometry.padding, strict=True)
    weight = operators.constant(w.contiguous().numpy())
    node = convolve(node, weight, geometry.stride, left, right, geometry.dilation)
    if not case.channels_first:
        node = operators.transpose(node, [0, *(axis + 1 for axis in spatial_axes), 1])
    model = ov.Core().compile_model(ov.Model(node, [parameter]), "CPU", _CONFIGURATION)
    request = model.create_infer_request()
    request.set_input_tensor(ov.Tensor(image))
    return Implementation(lambda: request.infer(share_outputs=True)[0], [()], lambda: None)
