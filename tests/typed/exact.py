"""Runs a kernel through `run` on small integers, and compares it with a float64 reference."""

import attrs
import numpy as np

from algorithms import ConvProblem, Tensor
from algorithms.runtime.numpy_types import NUMPY_TYPES
from concepts import BackwardData, BackwardWeight, Forward, MatrixLayout
from tilewright import oracle


def convolve(problem, a, b):
    """The oracle's result, over canonical arrays, whose axes are (G, N or K, channels, *size)."""
    geometry, groups, shape = problem.geometry, problem.groups, problem.shapes[2]

    def merge_groups(canonical):
        return canonical.swapaxes(0, 1).reshape(problem.batch, -1, *canonical.shape[3:])

    if problem.direction is BackwardWeight:
        return oracle.conv_backward_weight(
            merge_groups(b), merge_groups(a), geometry, groups
        ).reshape(shape)
    function = oracle.conv if problem.direction is Forward else oracle.conv_backward_data
    result = function(merge_groups(a), b.reshape(-1, *b.shape[2:]), geometry, groups)
    return result.reshape(problem.batch, groups, *shape[2:]).swapaxes(0, 1)


def make_tensor(spec, canonical):
    """The tensor, in the spec's type and layout, whose canonical view holds these values."""
    axes = spec.layout.axes
    if not issubclass(spec.layout, MatrixLayout):
        names = "GN" + "".join(sorted(set(axes) & set("CK"))) if "N" in axes else "GKC"
        names += "".join(axis for axis in axes if axis not in names)
        canonical = np.einsum(f"{names}->{axes}", canonical)
    host = canonical.astype(NUMPY_TYPES[spec.data_type])
    return Tensor.of(spec.data_type, spec.layout).from_numpy(host)


def assert_exact(kernel, problem, split_k=None):
    signature, random = kernel.signature, np.random.default_rng(0)
    problem = attrs.evolve(problem, signature=signature)
    a, b = (random.integers(0, 3, shape).astype(float) for shape in problem.shapes[:2])
    tensors, settings = [make_tensor(signature.a, a), make_tensor(signature.b, b)], {}
    if isinstance(problem, ConvProblem):
        geometry = problem.geometry
        expected = convolve(problem, a, b)
        settings = {name: getattr(geometry, name) for name in ("stride", "padding", "dilation")}
        if signature.direction is BackwardData:
            tensors.append(geometry.size)
        elif signature.direction is not Forward:
            tensors = [tensors[1], tensors[0], geometry.filter]
    else:
        expected = a @ b
    fill_value = -1 if signature.e.data_type.is_integer else np.nan
    out = make_tensor(signature.e, np.full(expected.shape, fill_value))
    assert kernel().run(*tensors, **settings, split_k=split_k, out=out) is out
    rounded = expected.astype(NUMPY_TYPES[signature.e.data_type]).astype(float)
    actual = out.to_canonical().numpy().astype(float)
    np.testing.assert_array_equal(actual, rounded, err_msg=kernel.instance_string())
