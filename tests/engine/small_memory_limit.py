"""A pytest plugin with which a hog meets its memory limit long before a short time limit, also on a busy machine."""

from opfarm.engine import memory

memory.WORKER_BYTES = 64 << 20
