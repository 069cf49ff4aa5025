"""Transparent huge pages for large tensors that tilewright allocates."""

import torch
from torch import Tensor

from algorithms import huge_pages
from algorithms.placement import round_up

_MIN_MAPPED_BYTES = 2**25
"""glibc may serve less from its heap, whose small pages are mapped already."""


def advise_huge_pages(tensor: Tensor) -> None:
    """`tensor` must be dense and own its storage."""
    if tensor.nbytes >= huge_pages.MIN_ADVISED_BYTES:
        huge_pages.advise_range(tensor.data_ptr(), tensor.nbytes)


def allocate_huge_pages(min_bytes: int) -> Tensor:
    """At least `min_bytes` bytes, from a page boundary. Pages take memory once they are written."""
    page_bytes = huge_pages.PAGE_BYTES
    byte_count = round_up(max(min_bytes, _MIN_MAPPED_BYTES), page_bytes) + page_bytes
    block = torch.empty(byte_count, dtype=torch.uint8, device="cpu")
    advise_huge_pages(block)
    return block[-block.data_ptr() % page_bytes :]
