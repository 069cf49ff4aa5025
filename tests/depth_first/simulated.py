"""Run under Oclgrind: each small problem, in one part and in several."""

import attrs

from algorithms.opencl.devices import resolve
from algorithms.opencl.target import AVX2
from tests.depth_first.checks import make_problems, verify_for_target


def main():
    device = resolve()
    # The simulator claims to be every kind of device.
    device.target = attrs.evolve(device.target, is_gpu=False, vector_bytes=32)
    for name, problem in make_problems(size=3).items():
        for compute_units in 1, 4:
            verify_for_target(problem, attrs.evolve(AVX2, compute_units=compute_units))
        print(name)


if __name__ == "__main__":
    main()
