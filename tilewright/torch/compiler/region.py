"""A region: a stage that becomes one program for each set of sizes and input layouts."""

import logging
import threading
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from torch import Tensor, fx
from torch.utils._python_dispatch import _disable_current_modes

from algorithms.placement import MAX_ALIGNMENT
from algorithms.runtime.backend import BuildError
from algorithms.runtime.fifo_cache import FifoCache
from tilewright.torch.compiler.constants import ConstantSet
from tilewright.torch.compiler.memory import Memory, check_not_capturing
from tilewright.torch.compiler.options import Options
from tilewright.torch.compiler.partition import Partition, Stage
from tilewright.torch.compiler.program import Program
from tilewright.torch.compiler.recording import get_recording
from tilewright.torch.compiler.remainder import Remainder
from tilewright.torch.compiler.sizes import Sizes
from tilewright.torch.compiler.translation import translate_stage

_log = logging.getLogger("tilewright.torch")

_MAX_PROGRAMS = 32


class Region:
    """Outputs that are in `fixed` get eager PyTorch's strides."""

    def __init__(
        self,
        stage: Stage,
        partition: Partition,
        fixed: Collection[fx.Node],
        memory: Memory,
        options: Options,
    ) -> None:
        self.stage = stage
        self._lowerings, self._fixed = partition.lowerings, fixed
        self._memory, self._options = memory, options
        self._tensor_nodes = [
            node
            for node in stage.inputs
            if node not in partition.constants and isinstance(node.meta["val"], Tensor)
        ]
        self._fallback = Remainder(stage)
        self._lock = threading.Lock()

    def run(
        self, values: Mapping[fx.Node, Any], sizes: Sizes, constants: ConstantSet
    ) -> Sequence[Tensor]:
        tensors = [values[node] for node in self._tensor_nodes]
        addresses = [*map(Tensor.data_ptr, tensors)]
        for index, address in enumerate(addresses):
            if address % MAX_ALIGNMENT:
                tensors[index] = tensors[index].clone()
                addresses[index] = tensors[index].data_ptr()
        program = self._memory.find_objection() or self._get_program(tensors, sizes, constants)
        recording = get_recording()
        if isinstance(program, Program):
            if self._memory.is_capturing():
                constants.captured_programs.add(program)
            if recording:
                recording.add_program(program, addresses)
            return program.run(addresses)
        if recording:
            recording.add_remainder(self._fallback, dict.fromkeys(self.stage.nodes, program))
        return self._fallback.run([values[node] for node in self.stage.inputs], sizes)

    def _get_program(
        self, tensors: Sequence[Tensor], sizes: Sizes, constants: ConstantSet
    ) -> Program | str:
        """The program, or the reason why there can be none."""
        key, generation = (
            (sizes.key, *map(Tensor.stride, tensors)),
            self._memory.device.plans.generation,
        )
        cached_generation, programs = constants.programs.get(self, (None, None))
        if cached_generation != generation:  # Tuning has changed the selection.
            programs = FifoCache(_MAX_PROGRAMS)
            constants.programs[self] = generation, programs
        program: Program | str | None = programs.get(key)
        if program is None:
            # AOTAutograd runs a first call under a mode, which would slow every tensor operation.
            with self._lock, _disable_current_modes():
                program = programs.get(key) or self._build_program(tensors, sizes, constants)
                programs.insert(key, program)
        return program

    def _build_program(
        self, tensors: Sequence[Tensor], sizes: Sizes, constants: ConstantSet
    ) -> Program | str:
        check_not_capturing(self._memory)
        inputs = dict(zip(self._tensor_nodes, tensors, strict=True))
        try:
            translation = translate_stage(
                self.stage,
                self._lowerings,
                inputs,
                constants.values,
                sizes,
                self._fixed,
                self._memory,
                self._options,
            )
            program = Program(translation, self._memory, constants)
        except (ValueError, TypeError, BuildError) as error:  # The array functions' refusals.
            _log.warning(
                "PyTorch runs a region, because tilewright cannot: %s", error, exc_info=True
            )
            return str(error)
        self._memory.device.synchronize()  # Any stream may now read the program's constants.
        return program
