"""The shipped wgmma tiles."""

from algorithms.families.common.tensor_core.hardware import SWIZZLE_ELEMENTS
from algorithms.families.wgmma.descriptor import K_STEP_BYTES, Wgmma
from algorithms.placement import round_up
from concepts import AnySignature

_MAINLOOP_BYTES = 200 * 1024  # The rest of local memory is for the epilogue's staging buffers.
_MAX_STAGES = 8


def get_n_multiple(signature: AnySignature) -> int:
    """The wgmma instruction's n must be a multiple of this."""
    return 16 if signature.a.data_type.is_integer else 8


def get_tiles(signature: AnySignature) -> list[Wgmma]:
    return [tile for tile in _TILES if tile.n_per_block % get_n_multiple(signature) == 0]


def _make_tile(m: int, n: int, consumers: int = 2, producers: int = 2) -> Wgmma:
    stage_bytes = K_STEP_BYTES * (m + round_up(n, SWIZZLE_ELEMENTS))
    stages = min(_MAINLOOP_BYTES // stage_bytes, _MAX_STAGES)
    return Wgmma(
        m_per_block=m, n_per_block=n, consumers=consumers, producers=producers, stages=stages
    )


_TILES = (
    _make_tile(128, 256, producers=1),
    _make_tile(256, 128, producers=1),
    _make_tile(256, 128),
    _make_tile(256, 192, producers=1),
    _make_tile(256, 176, producers=1),
    _make_tile(256, 160, producers=1),
    _make_tile(128, 208, producers=1),
    _make_tile(128, 224, producers=1),
    _make_tile(192, 192, consumers=3, producers=1),
    _make_tile(192, 128, consumers=3, producers=1),
    _make_tile(128, 192, producers=1),
    _make_tile(128, 192),
    _make_tile(128, 160),
    _make_tile(128, 128),
    _make_tile(128, 96),
    _make_tile(256, 96),
    _make_tile(256, 64),
    _make_tile(128, 64),
    _make_tile(256, 32),
    _make_tile(128, 40),
    _make_tile(128, 16),
    _make_tile(64, 256, consumers=1),
    _make_tile(64, 192, consumers=1),
    _make_tile(64, 128, consumers=1),
    _make_tile(64, 64, consumers=1),
    _make_tile(64, 16, consumers=1),
)
