"""A runtime with no card behind it. Its memory is the host's, and its streams and events do nothing."""

from __future__ import annotations

import ctypes
import os
import subprocess
import tempfile
from pathlib import Path

READS_VALUES = "opfarm: the host reads values that a kernel would have computed"

# What Jittor's core calls. Any other call reaches the real runtime, which refuses it for want of a card.
_IDLE = (
    "DeviceSynchronize GetLastError SetDevice Memset MemsetAsync StreamCreate StreamCreateWithFlags StreamDestroy "
    "StreamSynchronize StreamWaitEvent EventCreate EventCreateWithFlags EventDestroy EventRecord EventSynchronize"
)
_SOURCE = """
#include <dlfcn.h>
#include <execinfo.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
enum { OUT_OF_MEMORY = 2, DEVICE_TO_HOST = 2 };
// Jittor's executor copies to the host for ops of its own, such as an upload. Any other copy is the caller's read.
static bool is_executing() {
    void* frames[16];
    Dl_info frame;
    for (int count = backtrace(frames, 16); count--;)
        if (dladdr(frames[count], &frame) && frame.dli_sname && strstr(frame.dli_sname, "Executor8run_sync"))
            return true;
    return false;
}
extern "C" {
int opfarm_cards = 0, opfarm_watching = 0;
int @GetDeviceCount(int* count) { *count = opfarm_cards; return 0; }
int @GetDevice(int* device) { *device = 0; return 0; }
int @Malloc(void** block, size_t size) { return (*block = calloc(size + 1, 1)) ? 0 : OUT_OF_MEMORY; }
int @MallocHost(void** block, size_t size) { return @Malloc(block, size); }
int @HostMalloc(void** block, size_t size) { return @Malloc(block, size); }
int @Free(void* block) { free(block); return 0; }
int @FreeHost(void* block) { return @Free(block); }
int @HostFree(void* block) { return @Free(block); }
int @Memcpy(void* to, const void* from, size_t size, int direction) {
    if (direction == DEVICE_TO_HOST && opfarm_watching && !is_executing())
        fputs("\\nREADS_VALUES\\n", stderr);
    memmove(to, from, size);
    return 0;
}
int @MemcpyAsync(void* to, const void* from, size_t size, int direction) { return @Memcpy(to, from, size, direction); }
IDLE
}
"""


class NullCard:
    """Made before the import. It starts unplugged, since a vendor's library would try to open it."""

    def __init__(self, prefix: str, folder: Path) -> None:
        """`prefix` starts the names of the runtime's functions."""
        idle = "\n".join(f"int @{name}() {{ return 0; }}" for name in _IDLE.split())
        source = _SOURCE.replace("IDLE", idle).replace("READS_VALUES", READS_VALUES).replace("@", prefix)
        compiler = os.environ.get("cc_path") or "g++"  # noqa: SIM112
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            library = f"{scratch}/null-card.so"
            subprocess.run(
                [compiler, "-shared", "-fPIC", "-xc++", "-", "-ldl", "-o", library], input=source.encode(), check=True
            )
            self._runtime = ctypes.CDLL(library, os.RTLD_GLOBAL)
        vars(os)["RTLD_DEEPBIND"] = 0  # with it, Jittor's core would prefer the runtime that it was linked with

    def plug_in(self) -> None:
        ctypes.c_int.in_dll(self._runtime, "opfarm_cards").value = 1

    def watch_reads(self, on: bool) -> None:
        """While it is on, a read of the card's memory prints READS_VALUES."""
        ctypes.c_int.in_dll(self._runtime, "opfarm_watching").value = on
