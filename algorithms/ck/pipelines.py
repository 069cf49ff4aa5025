"""CK's main-loop pipelines, as the portable engine runs them."""

import attrs

from concepts import PipelineVersion


@attrs.frozen(kw_only=True)
class Pipeline:
    """The first three fields are `Tiling`'s. The others are CK's constraints on the K steps."""

    prefetch_stages: int = 1
    buffer_count: int = 1
    unroll_factor: int = 1
    needs_even_steps: bool = False
    prologue_steps: int = 0


BLOCK_PIPELINES = {
    PipelineVersion.V1: Pipeline(),
    PipelineVersion.V2: Pipeline(prefetch_stages=2, prologue_steps=2),
    PipelineVersion.V3: Pipeline(unroll_factor=2, prologue_steps=2),
    PipelineVersion.V4: Pipeline(buffer_count=2, prologue_steps=4),
    PipelineVersion.V5: Pipeline(prefetch_stages=2, unroll_factor=2, prologue_steps=3),
}
"""Those of the V3 kernels and of CK Tile."""


def make_gridwise_pipeline(
    prefetch_stages: int, version: PipelineVersion = PipelineVersion.V1
) -> Pipeline:
    """A pipeline of the kernels before V3, whose versions have other meanings."""
    return Pipeline(
        prefetch_stages=prefetch_stages + (version is PipelineVersion.V2),
        buffer_count=1 + (version is PipelineVersion.V4),
        needs_even_steps=prefetch_stages == 2 or version is PipelineVersion.V2,
    )
