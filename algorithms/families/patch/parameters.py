"""The template variables that the two patch kernels share."""

import attrs

from algorithms.families.common.tensor_core.epilogue_store import EpilogueStore
from algorithms.families.common.tensor_core.hopper import WgmmaInstruction
from algorithms.families.patch.descriptor import Patch
from algorithms.families.patch.layout import PatchLayout
from algorithms.families.patch.pixel_loader import PixelLoader


@attrs.frozen(kw_only=True)
class PatchParameters:
    tile_count: int
    descriptor: Patch
    layout: PatchLayout
    patch_loader: PixelLoader
    instruction: WgmmaInstruction
    store: EpilogueStore
    stage_bytes: int
    pending_copy_groups: int
    """The groups of copies that may be in flight when a stage is read."""
    clears_stages: bool
    """Whether wgmma reads parts of a stage that are never loaded."""
    resident: int
    ptx: bool = True
