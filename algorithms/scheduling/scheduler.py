"""From an engine and a problem to a schedule: repacking, split-K and workspace numbering."""

import functools
from collections.abc import Iterator

import attrs

from algorithms.contraction import Contraction
from algorithms.lowering import count_launches
from algorithms.opencl import arithmetic
from algorithms.opencl.engine import Engine, Workload
from algorithms.opencl.generation import Launch
from algorithms.opencl.target import Target
from algorithms.placement import MAX_ALIGNMENT, Placement, round_up
from algorithms.problems import AnyProblem
from algorithms.scheduling import split_k
from algorithms.scheduling.copies import estimate_copy_seconds, make_copy_launch
from algorithms.scheduling.cost import COEFFICIENTS
from algorithms.scheduling.operand_limits import check_buffer_size, check_operands
from algorithms.scheduling.schedule import Schedule, WorkspaceList

MAX_LAUNCHES = 4096


@attrs.frozen
class _RepackedOperand:
    """The operand in `slot`, as the engine needs it in the workspace `workspace_slot`."""

    slot: int
    workspace_slot: int
    placement: Placement
    is_constant: bool


@attrs.frozen
class _LoweredProblem:
    """A problem as an engine takes it. `workspace_sizes` are those of the `repacked` operands."""

    repacked: tuple[_RepackedOperand, ...]
    workspace_sizes: tuple[int, ...]
    contractions: tuple[Contraction, ...]


def find_objections(engine: Engine, problem: AnyProblem, target: Target) -> tuple[str, ...]:
    """Why the engine cannot run the problem on the target; empty if it can."""
    if objections := [*check_operands(problem, target), *_check_launch_count(problem)]:
        return tuple(dict.fromkeys(objections))
    lowered = _lower_problem(engine, problem)
    for operand in lowered.repacked:
        data_type = problem.specs[operand.slot].data_type
        objections += check_buffer_size("a repacked copy", operand.placement, data_type, target)
    available = min(target.local_bytes, problem.smem_budget or target.local_bytes)
    for contraction in lowered.contractions:
        objections += _check_operations(contraction)
        if not contraction.extent("k"):
            continue
        objections += engine.objections(contraction, target)
        if (required := engine.get_local_bytes(contraction, target)) > available:
            objections.append(f"local memory: needs {required:,} bytes, has {available:,}")
        if not objections:
            workload = _get_workload(engine, contraction, target)
            objections += split_k.get_objections(contraction, workload, target)
    return tuple(dict.fromkeys(objections))


def estimate_seconds(engine: Engine, problem: AnyProblem, target: Target) -> float:
    """By the engine's cost model, which serves only to rank kernels."""
    lowered = _lower_problem(engine, problem)
    copies = [operand for operand in lowered.repacked if not operand.is_constant]
    copy_seconds = sum(
        estimate_copy_seconds(operand.placement, problem.specs[operand.slot].data_type, target)
        for operand in copies
    )
    splits = [_choose_split(engine, c, problem, target) for c in lowered.contractions]
    compute_seconds = sum(seconds for _, seconds in splits)
    memory_seconds = problem.num_bytes() / target.bytes_per_second
    launch_count = len(copies) + sum(1 + (part_count > 1) for part_count, _ in splits)
    device_seconds = copy_seconds + _overlap_times(compute_seconds, memory_seconds)
    return _overlap_times(device_seconds, target.estimate_host_seconds(launch_count))


def clear_estimate_caches() -> None:
    """Discards what was derived from cost coefficients. Call it after changing their values."""
    _lower_problem.cache_clear()
    _get_workload.cache_clear()


def get_contractions(engine: Engine, problem: AnyProblem) -> tuple[Contraction, ...]:
    """As the engine receives them, after any repacking."""
    return _lower_problem(engine, problem).contractions


def make_schedule(engine: Engine, problem: AnyProblem, target: Target) -> Schedule:
    lowered = _lower_problem(engine, problem)
    workspaces = WorkspaceList(len(problem.specs), [*lowered.workspace_sizes])
    prepare: list[Launch] = []
    launches: list[Launch] = []
    output_copies: list[Launch] = []
    for operand in lowered.repacked:
        data_type = problem.specs[operand.slot].data_type
        placements = problem.placements[operand.slot], operand.placement
        slots = operand.slot, operand.workspace_slot
        if operand.slot < problem.input_count:
            copy = make_copy_launch(*placements, data_type, slots, target)
            (prepare if operand.is_constant else launches).append(copy)
        else:
            copy = make_copy_launch(
                *placements[::-1], data_type, slots[::-1], target, may_pad=False
            )
            output_copies.append(copy)
    for contraction in lowered.contractions:
        part_count, _ = _choose_split(engine, contraction, problem, target)
        contraction = attrs.evolve(
            contraction, has_fp64=target.has_fp64, inlines_transcendentals=not target.is_gpu
        )
        if part_count and (prepacking := engine.prepack(contraction, target, workspaces.next_slot)):
            (prepare if contraction.b.is_constant else launches).append(prepacking.launch)
            packed = attrs.evolve(contraction.b, slot=workspaces.add_workspace(prepacking.size))
            contraction = attrs.evolve(contraction, b=packed)
        launches += _make_launches(engine, contraction, part_count, workspaces, target)
    if scratch_bytes := max((launch.scratch_bytes for launch in launches), default=0):
        slot = workspaces.add_workspace(scratch_bytes)
        launches = [attrs.evolve(x, scratch_slot=slot) if x.scratch_bytes else x for x in launches]
    return Schedule(
        launches=(*launches, *output_copies),
        workspaces=tuple(workspaces.sizes),
        prepare=tuple(prepare),
    )


def _make_launches(
    engine: Engine,
    contraction: Contraction,
    part_count: int,
    workspaces: WorkspaceList,
    target: Target,
) -> Iterator[Launch]:
    if not split_k.needs_reduction(contraction, part_count):
        yield from engine.make_launches(contraction, target, workspaces.add_workspace)
        return
    contiguous = engine.contiguous
    if target.is_gpu and contiguous == "n" and contraction.is_contiguous(contraction.e, "m"):
        contiguous = "m"  # The reduction's stores must be coalesced too.
    slot = workspaces.add_workspace(part_count * split_k.get_part_bytes(contraction))
    partial = split_k.make_partial_contraction(contraction, part_count, slot, contiguous)
    if part_count:
        yield from (engine.launch(limbs, target) for limbs in split_k.split_limbs(partial))
    yield split_k.make_reduction_launch(contraction, partial, contiguous, target)


@functools.lru_cache(maxsize=256)
def _lower_problem(engine: Engine, problem: AnyProblem) -> _LoweredProblem:
    placements, workspaces = [*problem.placements], WorkspaceList(len(problem.specs))
    repacked: dict[int, _RepackedOperand] = {}
    requested = engine.get_repacked_placements(problem) if problem.num_ops() else {}
    for index, placement in requested.items():
        if placement != placements[slot := index % len(placements)]:
            size = round_up(placement.span * problem.specs[slot].data_type.size, MAX_ALIGNMENT)
            is_constant = problem.roles[slot] in problem.constants
            workspace_slot, placements[slot] = workspaces.add_workspace(size), placement
            repacked[slot] = _RepackedOperand(slot, workspace_slot, placement, is_constant)
    if repacked:
        problem = attrs.evolve(problem, operands=tuple(placements))
    contractions = []
    for contraction in map(arithmetic.resolve_arithmetic, engine.lower(problem)):
        if repacked:
            a, b, *_, e = (
                attrs.evolve(v, slot=repacked[v.slot].workspace_slot) if v.slot in repacked else v
                for v in contraction.views
            )
            contraction = attrs.evolve(contraction, a=a, b=b, e=e)
        is_empty = contraction.extent("k") == 0
        contractions.append(contraction.simplify() if is_empty else engine.prepare(contraction))
    return _LoweredProblem(tuple(repacked.values()), tuple(workspaces.sizes), tuple(contractions))


@functools.lru_cache(maxsize=256)
def _get_workload(engine: Engine, contraction: Contraction, target: Target) -> Workload:
    return engine.workload(contraction, target)


def _overlap_times(first: float, second: float) -> float:
    """The duration of two concurrent activities, which never overlap perfectly."""
    return max(first, second) + min(first, second) * COEFFICIENTS.values.serialized_fraction


def _choose_split(
    engine: Engine, contraction: Contraction, problem: AnyProblem, target: Target
) -> tuple[int, float]:
    """The split-K count, and the seconds that the contraction takes. An empty k has no parts."""
    if contraction.extent("k") == 0:
        return 0, target.launch_seconds
    workload = _get_workload(engine, contraction, target)
    return split_k.choose_part_count(contraction, workload, target, problem.fixed_split)


def _check_launch_count(problem: AnyProblem) -> Iterator[str]:
    if (count := count_launches(problem)) > MAX_LAUNCHES:
        yield f"its stride phases take {count:,} launches, and the limit is {MAX_LAUNCHES:,}"


def _check_operations(contraction: Contraction) -> Iterator[str]:
    has_integer_epilogue = arithmetic.get_epilogue_type(contraction).is_integer
    integer_views = [contraction.a, contraction.b] if contraction.accumulation.is_integer else []
    for view in integer_views + [contraction.e] * has_integer_epilogue:
        for stage in view.operation.stages:
            if stage.needs_floats:
                yield f"{stage.__name__} needs floating-point values, and these are integers"
    if has_integer_epilogue and not all(d.data_type.is_integer for d in contraction.ds):
        yield "an integer result takes integer auxiliary tensors; ask for a floating-point result"
