"""Transparent huge pages for large buffers on Linux, as NumPy requests for its arrays.

With small pages, the first write to each is a page fault, and a pass over a large matrix misses the
TLB. Either can cost as much as the arithmetic.
"""

import ctypes
import mmap
import sys

PAGE_BYTES = 2**21
MIN_ADVISED_BYTES = 2 * PAGE_BYTES


def advise_range(address: int, size: int) -> None:
    """For at least MIN_ADVISED_BYTES that the caller owns. It affects untouched pages."""
    if sys.platform == "linux":
        offset = -address % mmap.PAGESIZE
        length = (size - offset) // mmap.PAGESIZE * mmap.PAGESIZE
        start = ctypes.c_void_p(address + offset)
        ctypes.pythonapi.madvise(start, ctypes.c_size_t(length), mmap.MADV_HUGEPAGE)
