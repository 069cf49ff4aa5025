"""Run under Oclgrind: each small problem, on one kernel of each kind that supports it."""

import attrs

from algorithms.opencl.devices import resolve
from algorithms.opencl.target import AVX2, H100
from tests.operations.checks import find_supporting_kernels, make_problems, verify_kernel


def main():
    device = resolve()
    for target in AVX2, H100:
        # The simulator claims to be every kind of device.
        device.target = attrs.evolve(device.target, is_gpu=target.is_gpu, compute_units=2)
        for problem in make_problems().values():
            kernels = sorted(find_supporting_kernels(problem), key=lambda k: -k.estimate(problem))
            kinds = {getattr(k.traits, "k_threads", 1) > 16: k for k in kernels}
            for kernel in kinds.values():
                verify_kernel(kernel, problem)
                print(kernel.family.name)


if __name__ == "__main__":
    main()
