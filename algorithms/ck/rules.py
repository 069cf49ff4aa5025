"""CK's constraints on a problem, as in `IsSupportedArgument`. Each check yields its objections."""

from collections.abc import Iterator

from algorithms.lowering import lower
from algorithms.placement import ceil_div
from algorithms.problems import AnyProblem, ConvProblem
from concepts import AnySignature, ConvSignature, ConvSpecialization, Forward, RowMajor


def check_layouts(signature: AnySignature, accepts_channels_first: bool) -> Iterator[str]:
    """Every tensor is channels-last or, with `accepts_channels_first`, NGC... or GKC...."""
    if not isinstance(signature, ConvSignature):
        return
    for role, tensor in zip(("input", "weight", "output"), signature.tensors, strict=True):
        axes = tensor.layout.axes
        if axes[-1] not in "CK" and not (accepts_channels_first and axes.startswith(("NG", "GKC"))):
            yield f"the {role} layout {tensor.layout.__name__} is not channels-last"


def check_specialization(name: str, problem: ConvProblem) -> Iterator[str]:
    """The geometry is what a specialization such as Filter1x1Stride1Pad0 names."""
    if not name.startswith("Filter"):
        return
    geometry = problem.geometry
    filter_size = 3 if name == ConvSpecialization.FILTER_3x3 else 1
    if set(geometry.filter) != {filter_size}:
        yield f"{name} needs a filter of {filter_size} along every axis, not {geometry.filter}"
    if name.endswith("Pad0") and any(map(any, geometry.padding)):
        yield f"{name} needs no padding, not {geometry.padding}"
    if "Stride1" in name and set(geometry.stride) != {1}:
        yield f"{name} needs strides of 1, not {geometry.stride}"
    if filter_size == 3 and (channels := problem.in_channels // problem.groups) != 1:
        yield f"{name} needs C = 1 in each group, not {channels}"


def check_merged_groups(merged_count: int, problem: ConvProblem) -> Iterator[str]:
    if merged_count > 1 and (channels := problem.in_channels // problem.groups) != 1:
        yield f"merging {merged_count} groups needs C = 1 in each, not {channels}"
    if problem.groups % merged_count:
        yield f"the {merged_count} groups to merge do not divide G = {problem.groups}"


def check_vector_widths(
    widths: tuple[int, int, int], problem: AnyProblem, is_a_along_groups: bool = False
) -> Iterator[str]:
    """The widths of A, B and the result divide their contiguous extents, even with padding."""
    if isinstance(problem, ConvProblem):
        c, k = problem.in_channels // problem.groups, problem.out_channels // problem.groups
        sizes = {"C": c, "K": k, "G": problem.groups}
        names = ("GCK" if is_a_along_groups else "CCK") if problem.direction is Forward else "KCC"
    else:
        a, b, *_, e = (spec.layout is RowMajor for spec in problem.specs)
        sizes = {"M": problem.m, "N": problem.n, "K": problem.k}
        names = "MK"[a] + "KN"[b] + "MN"[e]
    for tensor, width, name in zip(("A", "B", "the result"), widths, names, strict=True):
        if sizes[name] % width:
            yield f"the vector width of {tensor}, {width}, does not divide {name} = {sizes[name]}"


def check_step_count(
    tile_k: int, problem: AnyProblem, *, must_be_even: bool, prologue_steps: int
) -> Iterator[str]:
    """The main loop has more K steps than the pipeline's prologue, and an even count if needed."""
    if not (must_be_even or prologue_steps):
        return
    extents = {contraction.extent("k") for contraction in lower(problem)}
    for extent in sorted(filter(None, extents)):
        step_count = ceil_div(extent, tile_k * problem.k_batch)
        found = f"GEMM K = {extent} makes {step_count} steps of {tile_k}"
        if problem.k_batch > 1:
            found += f" in each of {problem.k_batch} parts"
        if must_be_even and step_count % 2:
            yield f"{found}, and this pipeline needs an even number"
        if step_count <= prologue_steps:
            yield f"{found}, and this pipeline needs more than {prologue_steps}"
