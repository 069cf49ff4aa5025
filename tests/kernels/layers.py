"""Small versions of the layers that the specialised kernels were designed for."""

from algorithms.geometry import Geometry
from concepts import FP16
from tests.kernel_cases import (
    OperandLayout,
    get_channels_last_order,
    make_conv_case,
    make_matmul_case,
)

DIRECTIONS = "conv", "conv_backward_data", "conv_backward_weight"

# (groups, input channels per group, output channels per group, geometry)
CONVOLUTIONS = {
    "dense": (1, 64, 64, Geometry.of((19, 21), (3, 3), padding=1)),
    "strided": (1, 72, 136, Geometry.of((17, 12), (3, 3), stride=2, padding=1)),
    "phased": (1, 64, 128, Geometry.of((13, 16), (3, 3), stride=2, padding=1)),
    "volume": (1, 32, 48, Geometry.of((5, 9, 11), (3, 3, 3), padding=1)),
    "odd_channels": (1, 58, 58, Geometry.of((12, 17), (3, 3), padding=1)),
    "stem": (1, 3, 64, Geometry.of((37, 42), (7, 7), stride=2, padding=3)),
    "speech": (1, 1, 32, Geometry.of((23, 50), (5, 20), stride=2)),
    "patchify": (1, 3, 40, Geometry.of((12, 20), (4, 4), stride=4)),
    "small_groups": (16, 4, 4, Geometry.of((11, 16), (3, 3), padding=1)),
    "depthwise": (24, 1, 1, Geometry.of((31, 30), (5, 5), stride=2, padding=2)),
    "depthwise_volume": (10, 1, 1, Geometry.of((4, 6, 15), (3, 3, 3), padding=1)),
    "sequence": (6, 1, 1, Geometry.of((72,), (9,), padding=4)),
}
MATRICES = {"wide": (300, 520, 200), "odd": (131, 67, 259), "skinny": (5, 264, 1000)}


def layers(types=(FP16, FP16), channels_first=False, **fields):
    cases = {}
    for name, (groups, c, k, geometry) in CONVOLUTIONS.items():
        rank = len(geometry.size)
        layouts = (
            OperandLayout(
                tuple(range(rank + 2)) if channels_first else get_channels_last_order(rank)
            ),
        ) * 3
        for direction in DIRECTIONS:
            cases[f"{name}-{direction}"] = make_conv_case(
                direction, 2, groups, c, k, geometry, layouts, types=types, **fields
            )
    for (name, sizes), order in zip(MATRICES.items(), ("nn", "tn", "nt"), strict=True):
        layouts = tuple(
            OperandLayout((0, 1) if letter == "n" else (1, 0)) for letter in order + "n"
        )
        cases[name] = make_matmul_case(*sizes, layouts, types=types, **fields)
    return cases
