"""A convolution family of your own: each work-item computes a strip of output channels.

It writes only the inner loop. Views, the epilogue and split-K come from the library, so it serves
every rank, layout, type and elementwise operation.
"""

from collections.abc import Iterator
from typing import Protocol

import attrs
import numpy as np

from algorithms import (
    ContractionFamily,
    ContractionTraits,
    ConvBuilder,
    Operation,
    Reference,
    Tensor,
    build,
    from_string,
)
from algorithms.contraction import Contraction
from algorithms.opencl.engine import Engine, Workload
from algorithms.opencl.generation import Launch, generate, template_from
from algorithms.opencl.target import Target
from algorithms.placement import ceil_div
from concepts import FP32, GKYXC, NHWGC, NHWGK, Concept, ConvSignature, Forward
from reflect import InstanceTraits, describe, register

TEMPLATE = template_from("""{% extends "kernel.cl" %}
{% block body %}
    const index_t part = get_group_id(0) % PARTS, strips = (N + {{ length - 1 }}) / {{ length }};
    const size_t item = get_group_id(0) / PARTS * get_local_size(0) + get_local_id(0);
    const index_t first = item % strips * {{ length }};
    const index_t m = item / strips % M, g = item / strips / M;
    if (g >= G) return;

    acc_t sums[{{ length }}] = {0};
    for (index_t k = K_BEGIN(part); k < K_END(part); k++) {
        const acc_t value = a_read(job, a_add(a_g(job, g), a_add(a_m(job, m), a_k(job, k))));
        const b_place row = b_add(b_g(job, g), b_k(job, k));
        for (int i = 0; i < {{ length }} && first + i < N; i++)
            sums[i] += value * b_read(job, b_add(row, b_n(job, first + i)));
    }
    const out_place row = out_add(out_add(out_g(job, g), out_part(job, part)), out_m(job, m));
    for (int i = 0; i < {{ length }} && first + i < N; i++)
        store(job, out_add(row, out_n(job, first + i)), sums[i]);
{% endblock %}""")


class StripAlgorithm(Concept, Protocol):
    @property
    def block_size(self) -> int: ...
    @property
    def strip_length(self) -> int: ...


@attrs.frozen
class Strip:
    block_size: int
    strip_length: int


class StripTraits(ContractionTraits):
    strip_length: int


@attrs.frozen
class StripEngine(Engine):
    block_size: int
    length: int

    def objections(self, contraction: Contraction, target: Target) -> Iterator[str]:
        if self.block_size > target.max_work_group:
            yield f"work-group size: needs {self.block_size}, has {target.max_work_group}"

    def workload(self, contraction: Contraction, target: Target) -> Workload:
        strips = ceil_div(contraction.extent("n"), self.length)
        items = contraction.extent("g") * contraction.extent("m") * strips
        return Workload(
            tiles=ceil_div(items, self.block_size),
            slots=target.compute_units,
            k_step=1,
            step_seconds=self.block_size * self.length * target.cycle_seconds,
        )

    def launch(self, contraction: Contraction, target: Target) -> Launch:
        groups = self.workload(contraction, target).tiles * contraction.parts
        return generate(
            TEMPLATE, contraction, groups=(groups,), block=(self.block_size,), length=self.length
        )


class StripFamily(ContractionFamily[StripAlgorithm, StripTraits, Forward]):
    name = "Strip"
    concept = StripAlgorithm
    descriptor = Strip
    traits = StripTraits
    operations = (Operation.FORWARD,)

    def limits(self, traits: StripTraits) -> Iterator[str]:
        if traits.block_size < 1:
            yield f"block_size: must be at least 1, not {traits.block_size}"
        if not 1 <= traits.strip_length <= 16:
            yield f"strip_length: expected 1 to 16, found {traits.strip_length}"

    def engine(self, traits: StripTraits) -> Engine:
        return StripEngine(traits.block_size, traits.strip_length)


StripBuilder = register(StripFamily())

if __name__ == "__main__":
    sig = ConvSignature(
        spatial_dim=2, direction=Forward, data_type=FP32, input=NHWGC, weight=GKYXC, output=NHWGK
    )
    K = StripBuilder[sig, Strip(block_size=64, strip_length=4)].Instance
    assert InstanceTraits[K].strip_length == 4
    assert build(sig, Strip(64, 4)).Instance is K  # Registered, so the front finds it,
    assert from_string(K.instance_string()) is K  # and so does its name.

    random = np.random.default_rng(0)
    x = Tensor[FP32, NHWGC].from_numpy(random.integers(-3, 4, (2, 9, 8, 2, 5)).astype(np.float32))
    w = Tensor[FP32, GKYXC].from_numpy(random.integers(-3, 4, (2, 7, 3, 3, 5)).astype(np.float32))
    expected = ConvBuilder[sig, Reference()].Instance().run(x, w, padding=1)
    np.testing.assert_array_equal(K().run(x, w, padding=1).numpy(), expected.numpy())
    print(K.instance_string(), describe(K).detailed(), sep="\n")
