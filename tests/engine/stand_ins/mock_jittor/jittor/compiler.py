"""Like the real one, it picks its back end by the compilers that it is given."""

import os
import shutil
import sys

import jittor_utils as jit_utils

nvcc_path, hipcc_path, tikcc_path = (os.environ[name] for name in ("nvcc_path", "hipcc_path", "tikcc_path"))
has_cuda = "BACK_END_FAILS" not in os.environ
if not has_cuda:
    print(f"[w 0101 10:00:00.000000 00 compiler.py:1] load {os.environ['BACK_END_FAILS']} failed", file=sys.stderr)
is_cuda, has_rocm, has_acl = (has_cuda and bool(path) for path in (nvcc_path, hipcc_path, tikcc_path))

jittor_path, cache_path = os.path.dirname(__file__), os.environ["HOME"]
cc_flags = f'-I"{jittor_path}/src"'
if has_rocm or has_acl:
    jit_utils.process_jittor_source("rocm" if has_rocm else "acl", lambda source, name, paths: f"// {name}\n{source}")
has_mpi = os.environ.get("use_mpi", "1") == "1" and shutil.which(os.environ.get("mpicc_path", "mpicc"))  # noqa: SIM112
if has_rocm and not has_mpi:
    raise AttributeError("module 'jittor.compile_extern' has no attribute 'mpi_compile_flags'")
