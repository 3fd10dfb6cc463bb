"""What opfarm uses of a framework beyond its manual. A release that drops one of these names fails here."""

import ast
import importlib.util
import pkgutil
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
IN_A_STACK = "opfarm/worker/**/*.py", "opfarm/cases/trace/tracer.py", "devices/*/in_stack.py", "devices/*/no_card.py"
SOURCES = [path for pattern in (*IN_A_STACK, "ops/*.py") for path in ROOT.glob(pattern)]

TORCH = [
    "torch._inductor.codecache:_HEADER_DIR",
    "torch._inductor.codecache:_HEADER_LOCK_DIR",
    "torch._dynamo:reset",
    "torch._dynamo:is_compiling",
    "torch.fx.experimental.symbolic_shapes",
    "torch._ops:OpOverload",
    "torch:ops.aten.add.Tensor._op_dk",
    "torch:ops.aten.add.Tensor._schema",
    "torch._C:DispatchKey.CompositeImplicitAutograd",
    "torch._C:_dispatch_has_kernel",
    "torch._C:_dispatch_has_kernel_for_dispatch_key",
    "torch._C:_DisableAutocast",
    "torch._C:_current_graph_task_id",
    "torch.jit:_get_trace_graph",
    "torch.utils._python_dispatch:_disable_current_modes",
    "torch.utils._python_dispatch:TorchDispatchMode._should_skip_dynamo",
    "threading:Thread._bootstrap_inner",
]
FLAGS = (
    "addr2line_path amp_reg auto_mixed_precision_level cache_path cc_flags cc_path cuda_archs jittor_path log_silent "
    "nvcc_flags nvcc_path profile_memory_enable python_path use_cuda use_parallel_op_compiler use_tensorcore"
)
COMPILER = "cache_path cc_flags cc_path has_cuda is_cuda jittor_path nvcc_path"
# Importing Jittor builds it, and its device code loads only with a toolkit. So its sources are searched.
JITTOR = {
    **{name: ("jittor/src/**/*.cc", rf"DEFINE_FLAG\w*\([^,]+, {name},") for name in FLAGS.split()},
    **{
        f"compiler.{name}": ("jittor/compiler.py", rf"^ *(?:\w+ = )*{name} = |^from jittor_utils .* {name}\b")
        for name in COMPILER.split()
    },
    "compile": ("jittor/compiler.py", r"^def compile\(compiler, flags, inputs, output"),
    "jit_utils": ("jittor/compiler.py", r"^import jittor_utils as jit_utils"),
    "get_version": ("jittor_utils/__init__.py", r"^def get_version\("),
    "pool_size": ("jittor_utils/__init__.py", r"^pool_size = 0"),
    "p": ("jittor_utils/__init__.py", r"^ +global pool_size, p$"),
    "process_jittor_source": ("jittor_utils/__init__.py", r"^def process_jittor_source\("),
    "LOG try_import_jit_utils_core": ("jittor/utils/asm_tuner.py", r"(?s)import LOG.*\.try_import_jit_utils_core\("),
    "asm_tuner": ("jittor/src/jit_compiler.cc", r"python_path.*/utils/asm_tuner\.py"),
    "set_lock_path": ("jittor/src/lock.h", r"@pyjt\(set_lock_path\)"),
    "number_of_hold_vars": ("jittor/src/core.h", r"@pyjt\(number_of_hold_vars\)"),
    "raw_ptr": ("jittor/src/var_holder.h", r"@pyjt\(__get__raw_ptr\)"),
    "get_max_memory_info": ("jittor/src/memory_profiler.h", r"@pyjt\(get_max_memory_info\)"),
    "_ZN6jittor15memory_profilerE": ("jittor/src/memory_profiler.cc", r"^MemoryProfiler memory_profiler;"),
    "_ZN6jittor14MemoryProfiler5clearEv": ("jittor/src/memory_profiler.cc", r"^void MemoryProfiler::clear\(\)"),
    "_ZN6jittor3Var9set_shape": ("jittor/src/var.cc", r"^void Var::set_shape\("),
    "Executor8run_sync": ("jittor/src/executor.cc", r"^void Executor::run_sync\("),
    "jit_run": ("jittor/src/jit_compiler.cc", r'"_ZN6jittor".*"Op7jit_runEv"'),
    "JIT_cpu": ("jittor/src/op.cc", r"JIT_cpu:1"),
    "op_registe": ("jittor/src/ops/op_register.h", r"^void op_registe\("),
    "setup_cuda_lib": ("jittor/compile_extern.py", r"^def setup_cuda_lib\(lib_name"),
    "install_rocm_library": ("jittor/extern/rocm/rocm_compiler.py", r"^def install_rocm_library\(lib_name, cuda_name"),
    "has_rocm": ("jittor/extern/rocm/rocm_compiler.py", r"^compiler\.has_rocm = "),
    "hipcc_path": ("jittor/extern/rocm/rocm_compiler.py", r"^ *compiler\.hipcc_path = "),
    "has_acl": ("jittor/extern/acl/acl_compiler.py", r"^compiler\.has_acl = "),
    "tikcc_path": ("jittor/extern/acl/acl_compiler.py", r"^ *compiler\.tikcc_path = "),
    "_conv": ("jittor/nn.py", r"self\._conv = \[Conv"),
}
# torch_npu cannot be loaded without CANN. These are ops under test, so a release that lacks one is `unsupported`.
OPS_UNDER_TEST = {"_npu_paged_attention", "_npu_reshape_and_cache"}
PYTHONS_OWN = {"_exit", "_asdict", "_replace", "items"}
JITTORS_INSIDES = {"compiler", "compile_extern", "core", "flags", "jit_utils", "jittor_utils"}


def private_names(path):
    tree = ast.parse(path.read_bytes())
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            owner = ast.unparse(node.value).rpartition(".")[2]
            is_inside = owner in JITTORS_INSIDES and path.name != "compile_shim.py"
            if is_inside or (owner not in ("self", "super()") and node.attr.startswith("_")):
                yield node.attr
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("torch"):
            yield from (word for word in (*node.module.split("."), *(x.name for x in node.names)) if word[0] == "_")
        elif isinstance(node, ast.Constant) and isinstance(node.value, str | bytes) and path.parent.name != "ops":
            text = node.value.decode("latin-1") if isinstance(node.value, bytes) else node.value
            yield from re.findall(r"(?<![^.])_\w{3,}(?![^.])", text) if re.fullmatch(r"[\w.]+", text) else ()


def test_every_private_name_that_opfarm_uses_is_listed():
    listed = set(re.findall(r"\w+", " ".join([*TORCH, *JITTOR]))) | OPS_UNDER_TEST | PYTHONS_OWN
    used = {(path.name, name) for path in SOURCES for name in private_names(path) if not name.startswith("__")}
    assert len(used) > 30
    assert sorted((file, name) for file, name in used if name not in listed) == []


@pytest.mark.slow
@pytest.mark.parametrize("name", TORCH)
def test_pytorch_has_it(name):
    pytest.importorskip("torch")
    assert pkgutil.resolve_name(name) is not None


@pytest.mark.skipif(not importlib.util.find_spec("jittor"), reason="needs Jittor")
@pytest.mark.parametrize("name", JITTOR)
def test_jittor_has_it(name):
    files, pattern = JITTOR[name]
    packages = Path(importlib.util.find_spec("jittor").origin).parents[1]
    assert any(re.search(pattern, path.read_text("utf-8"), re.M) for path in packages.glob(files))
