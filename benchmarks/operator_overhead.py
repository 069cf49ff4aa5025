"""Times tiny eager layers, and subtracts the launch of their plan to get the cost of a call."""

import functools
import timeit
from collections.abc import Callable
from typing import Any
from unittest import mock

import torch
from torch import nn

import tilewright.torch as twt
from algorithms.opencl.executable import OpenClExecutable

_CALL_COUNT, _ROUND_COUNT = 50, 40


def _record_launch(call: Callable[[], object]) -> Callable[[], object]:
    """Return a function that repeats the launch that `call` makes, and waits for it."""
    executable: Any = OpenClExecutable
    with mock.patch.object(
        executable, "launch", autospec=True, side_effect=executable.launch
    ) as spy:
        output = call()
    arguments = spy.call_args.args
    return lambda: (executable.launch(*arguments), arguments[1].finish(), output)


@torch.no_grad()
def main() -> None:
    image = torch.ones(1, 16, 4, 4).to(memory_format=torch.channels_last)
    print(f"{'µs':12}{'PyTorch':>10}{'ours':>10}{'kernel':>10}{'overhead':>10}")
    for name, layer, base, x in (
        ("Linear", twt.Linear(16, 16), nn.Linear(16, 16), torch.ones(8, 16)),
        ("Conv2d", twt.Conv2d(16, 16, 1), nn.Conv2d(16, 16, 1), image),
    ):
        calls = [functools.partial(each, x) for each in (base, layer)]
        functions: list[Callable[[], object]] = [*calls, _record_launch(calls[1])]
        rounds = [
            [timeit.timeit(function, number=_CALL_COUNT) for function in functions]
            for _ in range(_ROUND_COUNT)
        ]
        peer, total, kernel = (
            min(times) / _CALL_COUNT * 1e6 for times in zip(*rounds, strict=True)
        )
        print(f"{name:12}{peer:10.1f}{total:10.1f}{kernel:10.1f}{total - kernel:10.1f}")


if __name__ == "__main__":
    main()
