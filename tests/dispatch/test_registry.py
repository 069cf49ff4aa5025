import itertools
from concurrent.futures import ThreadPoolExecutor

import attrs
import pytest

import tilewright as tw
from algorithms import Gemm, Operation, instances
from concepts import BF16, FP16, ColumnMajor, GemmSignature, PipelineScheduler, PipelineVersion
from reflect import InstanceTraits
from tests.dispatch.doubles import MockKernel, make_test_key
from tilewright.ck.keys import Epilogue, Shape
from tilewright.problems.commands import parse_problem

Priority = tw.Registry.Priority


def enumerate_predefined_kernels():
    convs = (
        f"conv{d} c=1 k=1 size=1x1 filter=1" for d in ("", "_backward_data", "_backward_weight")
    )
    for text, dtype in itertools.product(("gemm 1x1x1", *convs), ("fp16", "fp32")):
        yield from instances(parse_problem(f"{text} {dtype}").signature)


def test_only_a_higher_priority_replaces_a_duplicate_identifier():
    registry, key = tw.Registry(), make_test_key()
    assert not registry.register_kernel(None)
    assert registry.register_kernel(MockKernel(key, "first"))
    assert not registry.register_kernel(MockKernel(key, "equal"))
    assert not registry.register_kernel(MockKernel(key, "lower"), Priority.LOW)
    assert registry.register_kernel(MockKernel(key, "higher"), Priority.HIGH)
    assert registry.size() == 1
    assert registry.lookup(key).name == registry.lookup(key.encode_identifier()).name == "higher"
    assert registry.lookup(make_test_key(128)) is None


def test_kernel_classes_are_indexed_by_instance_string_and_filtered_by_key():
    registry, kernels = tw.Registry(), list(enumerate_predefined_kernels())
    assert all(registry.register_kernel(kernel) for kernel in kernels)
    for kernel in kernels:
        key, traits = tw.KernelKey.of(kernel), InstanceTraits[kernel]
        assert key.encode_identifier() == kernel.instance_string()
        assert registry.lookup(key).kernel is kernel
        assert key.algorithm.tile_shape.m == traits.m_per_block
        if hasattr(traits, "m_per_xdl"):
            waves = key.algorithm.wave_shape
            assert 64 * waves.m * waves.n == key.algorithm.block_size
    fp16_kernels = registry.filter(lambda instance: instance.get_key().signature.dtype_a is FP16)
    assert [i.kernel for i in fp16_kernels] == [
        k for k in kernels if k.signature.a.data_type is FP16
    ]
    registry.clear()
    assert registry.get_all() == []


def test_keys_that_differ_in_any_field_have_different_identifiers():
    other_values = {
        Operation: Operation.FORWARD,
        PipelineVersion: PipelineVersion.V1,
        PipelineScheduler: PipelineScheduler.INTERWAVE,
        Epilogue: Epilogue.BIAS,
        Shape: (1, 2, 3),
        int: 7,
        str: "Relu",
    }
    base = make_test_key()
    keys = [base, make_test_key(gfx_arch="gfx90a")]
    for name in "signature", "algorithm":
        part = getattr(base, name)
        for field, value in attrs.asdict(part, recurse=False).items():
            other = other_values.get(type(value), not value)
            if isinstance(value, type):
                other = BF16 if "dtype" in field else type("Packed", (ColumnMajor,), {})
            keys.append(attrs.evolve(base, **{name: attrs.evolve(part, **{field: other})}))
    for fields in {"elementwise_op": "Relu_num_d_tensors=1"}, {"num_d_tensors": 1}:
        keys.append(tw.KernelKey(tw.KernelKey.Signature(**{"elementwise_op": "Relu"} | fields)))
    assert len({key.encode_identifier() for key in keys}) == len(set(keys)) == len(keys)


def test_exactly_one_concurrent_registration_of_an_identifier_succeeds():
    registry = tw.Registry()

    def register_kernel(number):
        is_new = registry.register_kernel(MockKernel(make_test_key(number // 8), str(number)))
        assert all(registry.lookup(kernel.key) is kernel for kernel in registry.get_all()[-3:])
        return is_new

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(register_kernel, range(800))) == registry.size() == 100


@pytest.mark.parametrize("value", ["name", MockKernel, Gemm, GemmSignature(FP16)])
def test_non_kernel_is_rejected(value):
    with pytest.raises(TypeError, match="kernel"):
        tw.Registry().register_kernel(value)
