"""What a Dask worker's allocators do with memory that has been freed."""

import ctypes
import os
import platform

import pyarrow as pa

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_USUAL_MMAP_THRESHOLD, _LARGEST_REUSED = 2**17, 2**25  # glibc's own start and ceiling


def keep_freed_memory(is_fitting: bool) -> None:
    """Dask has glibc give memory back at once, so that each temporary array faults in afresh."""
    usual = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    if usual.isdigit() and platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_TRIM_THRESHOLD, 2 * _LARGEST_REUSED if is_fitting else int(usual))
        mallopt(_M_MMAP_THRESHOLD, _LARGEST_REUSED if is_fitting else _USUAL_MMAP_THRESHOLD)


def release_freed_memory() -> None:
    """Dask counts what the allocators hold on to against a worker's limit."""
    pa.default_memory_pool().release_unused()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
