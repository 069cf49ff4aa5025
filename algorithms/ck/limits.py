"""CK's constraints on a descriptor. Each objection starts with the path of the member."""

import math
from collections.abc import Iterator, Sequence

import attrs

from algorithms.ck.parts import InputTransfer, OutputTransfer
from algorithms.families.common.limits import check_one_of
from algorithms.families.portable.tiling import Pair
from concepts import PipelineScheduler, PipelineVersion, get_leaf_types, make_leaf_reader


@attrs.frozen
class WaveTile:
    """One wave's part of an Xdl or Wmma kernel's tile. The pairs are for M and N, or A and B."""

    wave_size: int
    instruction_shape: Pair
    repeat_counts: Pair
    k1: Pair
    path: str  # of the members that give `instruction_shape` and `repeat_counts`

    def count_waves(self, tile: Pair) -> Pair:
        return (
            tile[0] // (self.instruction_shape[0] * self.repeat_counts[0]),
            tile[1] // (self.instruction_shape[1] * self.repeat_counts[1]),
        )


def check_positive_members(concept: type, algorithm: object) -> Iterator[str]:
    """For every integer member of the concept, however deeply it is nested."""
    values = make_leaf_reader(concept)(algorithm) or ()
    for path, value in zip(get_leaf_types(concept), values, strict=True):
        if type(value) is int and value < 1:
            yield f"{path}: must be at least 1, not {value}"


def check_permutation(path: str, order: Sequence[int], length: int) -> Iterator[str]:
    if sorted(order) != [*range(length)]:
        yield f"{path}: {order} is not a permutation of 0 to {length - 1}"


def check_divisor(path: str, divisor: int, dividend: int, dividend_name: str) -> Iterator[str]:
    if dividend % divisor:
        yield f"{path}: {divisor} does not divide {dividend_name}, {dividend}"


def check_cluster_size(path: str, cluster: Sequence[int], block_size: int) -> Iterator[str]:
    if (thread_count := math.prod(cluster)) > block_size:
        yield f"{path}: {cluster} needs {thread_count} work-items, and the block has {block_size}"


def check_instruction_shape(path: str, shape: Pair, wave_size: int) -> Iterator[str]:
    if math.prod(shape) % wave_size:
        yield f"{path}: a {shape[0]}×{shape[1]} tile is not divisible among {wave_size} lanes"


def check_block_pipeline(version: PipelineVersion, scheduler: PipelineScheduler) -> Iterator[str]:
    versions = [v for v in PipelineVersion if v is not PipelineVersion.WEIGHT_ONLY]
    schedulers = [PipelineScheduler.INTRAWAVE]
    if version in (PipelineVersion.V1, PipelineVersion.V2):
        schedulers.append(PipelineScheduler.INTERWAVE)
    context = f"with pipeline {version}"
    yield from check_one_of("block_gemm.pipeline_version", version, versions)
    yield from check_one_of("block_gemm.scheduler", scheduler, schedulers, context)


def check_loop_scheduler(path: str, scheduler: PipelineScheduler) -> Iterator[str]:
    return check_one_of(path, scheduler, (PipelineScheduler.DEFAULT, PipelineScheduler.INTERWAVE))


def check_wave_grid(wave: WaveTile, tile: Pair, block_size: int) -> Iterator[str]:
    """The wave tile divides the block's tile, and the waves add up to `block_size`."""
    yield from check_instruction_shape(wave.path, wave.instruction_shape, wave.wave_size)
    axes = zip("mn", tile, wave.instruction_shape, wave.repeat_counts, strict=True)
    objections = [
        f"thread_block.tile_size.{axis}: {size} is not a multiple of the wave tile, "
        f"{repeat_count} × {length}"
        for axis, size, length, repeat_count in axes
        if size % (length * repeat_count)
    ]
    m, n = wave.count_waves(tile)
    context = f"({m}×{n} waves of {wave.wave_size} lanes)"
    yield from objections or check_one_of(
        "thread_block.block_size", block_size, (m * n * wave.wave_size,), context
    )


def check_input_transfer(
    path: str,
    transfer: InputTransfer,
    cluster: Sequence[int],
    tile: tuple[int, int, int],
    block_size: int,
) -> Iterator[str]:
    """The cluster divides the tile (k0, m_n, k1), and the vectors divide a work-item's slice."""
    rank, lds = len(cluster), transfer.lds_transfer
    for name in "block_transfer_access_order", "src_access_order":
        yield from check_permutation(f"{path}.{name}.order", getattr(transfer, name).order, rank)
    yield from check_cluster_size(f"{path}.block_transfer", cluster, block_size)
    lengths, axes = (1, *tile)[-rank:], ("k_batch_size", "k0", "m_n", "k1")[-rank:]
    objections: list[str] = []
    for axis, thread_count, length in zip(axes, cluster, lengths, strict=True):
        objections += check_divisor(
            f"{path}.block_transfer.{axis}", thread_count, length, f"the tile's length along {axis}"
        )
    objections += check_one_of(
        f"{path}.lds_transfer.src_vector_dim", lds.src_vector_dim, (rank - 2, rank - 1)
    )
    if objections:
        yield from objections
        return
    vector_axes = {"src_scalar_per_vector": lds.src_vector_dim, "lds_dst_scalar_per_vector": -1}
    for name, index in vector_axes.items():
        yield from check_divisor(
            f"{path}.lds_transfer.{name}",
            getattr(lds, name),
            lengths[index] // cluster[index],
            f"a work-item's slice along {axes[index]}",
        )


def check_output_transfer(
    transfer: OutputTransfer, wave: WaveTile, tile: Pair, block_size: int
) -> Iterator[str]:
    """A shuffle pass divides a wave's repeats, and the storing cluster divides a pass."""
    epilogue, cluster = transfer.epilogue, transfer.thread_cluster_dims
    epilogue_path, cluster_path = "transfer.c.epilogue", "transfer.c.thread_cluster_dims"
    names = "m_xdl_per_wave_per_shuffle", "n_per_wave_per_shuffle"
    thread_counts = cluster.m_wave_per_xdl, cluster.n_wave_per_xdl
    slice_lengths = {}
    for axis, name, repeat_count, size, thread_count in zip(
        "mn", names, wave.repeat_counts, tile, thread_counts, strict=True
    ):
        repeats_per_pass, block_count = getattr(epilogue, name), getattr(cluster, f"{axis}_block")
        pass_length = repeats_per_pass * size // repeat_count
        slice_lengths[axis] = pass_length // thread_count
        yield from check_one_of(f"{cluster_path}.{axis}_block", block_count, (1,))
        yield from check_divisor(
            f"{epilogue_path}.{name}", repeats_per_pass, repeat_count, "a wave's repeats"
        )
        yield from check_divisor(
            f"{cluster_path}.{axis}_wave_per_xdl", thread_count, pass_length, "the length of a pass"
        )
    yield from check_cluster_size(cluster_path, thread_counts, block_size)
    yield from check_divisor(
        f"{epilogue_path}.scalar_per_vector",
        epilogue.scalar_per_vector,
        slice_lengths["n"],
        "a work-item's slice along n",
    )
