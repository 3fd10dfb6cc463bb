"""The hooks, against frameworks that have only the attributes that the hooks may use."""

import ast
import sys
from pathlib import Path
from types import SimpleNamespace as Fake

import pytest
from opfarm.devices.ascend import in_stack as ascend
from opfarm.devices.cpu import in_stack as cpu
from opfarm.devices.cuda import in_stack as cuda
from opfarm.devices.dcu import in_stack as dcu

CONV, MATMUL = {"conv": 10}, {"matmul": 10}
NVIDIA, AMD, HYGON = ("2.5.1+cu124", "12.4", None), ("2.5.1+rocm6.2", None, "6.2"), ("2.4.1+das.dtk2504", None, "6.3")


@pytest.fixture(autouse=True)
def bare_machine(monkeypatch, tmp_path):
    for name in ("NVIDIA_TF32_OVERRIDE", "nvcc_path", "hipcc_path", "tikcc_path", "CUDA_HOME", "CUDA_PATH"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(dcu.metadata, "distributions", lambda name: [])
    monkeypatch.setitem(sys.modules, "torch_npu", Fake(__version__="2.5.1"))


def gpu_torch(build, major=8, architecture="gfx928:sramecc+", available=True):
    return Fake(
        __version__=build[0],
        version=Fake(cuda=build[1], hip=build[2]),
        cuda=Fake(
            is_available=lambda: available,
            get_device_capability=lambda index: (major, 0),
            get_device_properties=lambda index: Fake(gcnArchName=architecture),
        ),
        backends=Fake(cuda=Fake(matmul=Fake(allow_tf32=False)), cudnn=Fake(allow_tf32=True, version=lambda: 90100)),
    )


def npu_torch(soc, available=True):
    options = {"jit_compile": False}
    npu = Fake(
        is_available=lambda: available,
        set_device=lambda index: None,
        get_device_name=lambda index: soc,
        set_compile_mode=options.update,
        set_option=options.update,
        is_jit_compile_false=lambda: not options["jit_compile"],
        matmul=Fake(allow_hf32=False),
        conv=Fake(allow_hf32=True),
    )
    return Fake(npu=npu, options=options)


def jittor(architecture=80, **compiler):
    defaults = {"has_cuda": 1, "is_cuda": False, "nvcc_path": "nvcc", "tikcc_path": "ccec"}
    return Fake(
        flags=Fake(use_cuda=0, use_tensorcore=0, cuda_archs=[architecture]),
        compiler=Fake(**defaults | compiler, jit_utils=Fake(get_version=lambda path: "(12.2.140)")),
    )


def executable(path, output=""):
    path.write_text(f"#!/bin/sh\necho '{output}'\n")
    path.chmod(0o755)
    return str(path)


@pytest.mark.parametrize("module", [ascend, cpu, cuda, dcu])
def test_hooks_can_be_shipped_alone_to_python_38(module):
    for node in ast.walk(ast.parse(Path(module.__file__).read_text(), feature_version=(3, 8))):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0
            assert node.module == "opfarm.worker.hooks" or node.module in sys.stdlib_module_names
        elif isinstance(node, ast.Import):
            assert {alias.name for alias in node.names} <= sys.stdlib_module_names


@pytest.mark.parametrize(
    ("module", "torch", "settings", "precision"),
    [
        (cuda, gpu_torch(NVIDIA), {}, CONV),
        (cuda, gpu_torch(NVIDIA), {"tf32_matmul": True, "tf32_conv": False}, MATMUL),
        (cuda, gpu_torch(NVIDIA, major=7), {}, {}),
        (dcu, gpu_torch(HYGON), {}, CONV),
        (dcu, gpu_torch(HYGON), {"tf32_matmul": True, "tf32_conv": False}, MATMUL),
        (dcu, gpu_torch(HYGON, architecture="gfx906"), {}, {}),
        (ascend, npu_torch("Ascend910B3"), {}, CONV),
        (ascend, npu_torch("Ascend910_9391"), {"hf32_matmul": True, "hf32_conv": False, "jit_compile": True}, MATMUL),
        (ascend, npu_torch("Ascend910B"), {}, {"half": 10} | CONV | MATMUL),
        (ascend, npu_torch("Ascend310P3"), {"jit_compile": True}, {"half": 10, "some": 10} | CONV | MATMUL),
        (ascend, npu_torch("Ascend310P3"), {"fp32_as_fp16": False}, {}),
    ],
)
def test_torch_declares_its_precision(module, torch, settings, precision):
    observed = module.HOOKS.start_torch(torch, settings)
    assert observed.precision == precision
    assert settings.items() <= observed.settings.items()


def test_npu_options_are_left_alone_unless_given():
    torch = npu_torch("Ascend910B3")
    ascend.HOOKS.start_torch(torch, {})
    assert "ACL_PRECISION_MODE" not in torch.options
    ascend.HOOKS.start_torch(torch, {"fp32_as_fp16": True})
    assert torch.options["ACL_PRECISION_MODE"] == "allow_fp32_to_fp16"


def test_nvidias_override_turns_tf32_off(monkeypatch):
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "0")
    assert cuda.HOOKS.start_torch(gpu_torch(NVIDIA), {}).precision == {}
    assert cuda.HOOKS.start_jittor(jittor(is_cuda=True), {}).precision == {}


@pytest.mark.parametrize(
    ("module", "torch", "settings", "cause"),
    [
        (cuda, gpu_torch(AMD), {}, "not built for NVIDIA"),
        (cuda, gpu_torch((HYGON[0], "11.8", "6.3")), {}, "not built for NVIDIA"),
        (cuda, gpu_torch(("2.5.1+cpu", None, None)), {}, "not built for NVIDIA"),
        (cuda, gpu_torch(NVIDIA, available=False), {}, "sees no GPU"),
        (cuda, gpu_torch(NVIDIA, major=7), {"tf32_matmul": True}, "tf32_matmul cannot be turned on"),
        (dcu, gpu_torch(AMD), {}, "not built for Hygon"),
        (dcu, gpu_torch(NVIDIA), {}, "not built for Hygon"),
        (dcu, gpu_torch(HYGON, available=False), {}, "sees no DCU"),
        (dcu, gpu_torch(HYGON, architecture="gfx906"), {"tf32_conv": True}, "tf32_conv"),
        (ascend, npu_torch("Ascend910B3", available=False), {}, "sees no NPU"),
        (ascend, npu_torch("Ascend310P3"), {"hf32_conv": True}, "hf32_conv"),
    ],
)
def test_torch_is_refused(module, torch, settings, cause):
    with pytest.raises(RuntimeError, match=cause):
        module.HOOKS.start_torch(torch, settings)


def test_a_dtk_build_is_known_by_its_package_version(monkeypatch):
    monkeypatch.setattr(dcu.metadata, "distributions", lambda name: [Fake(version=HYGON[0])])
    assert dcu.HOOKS.start_torch(gpu_torch(("2.4.1", None, "6.3")), {}).versions == {"hip": "6.3"}


def test_a_missing_plugin_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch_npu", None)
    with pytest.raises(RuntimeError, match="torch_npu did not load"):
        ascend.HOOKS.start_torch(Fake(), {})


@pytest.mark.parametrize(
    ("module", "compiler", "variable"),
    [(cuda, "nvcc", "nvcc_path"), (dcu, "hipcc", "hipcc_path"), (ascend, "ccec", "tikcc_path")],
)
def test_jittor_gets_one_compiler_or_does_not_start(module, compiler, variable, monkeypatch, tmp_path):
    monkeypatch.setenv("ASCEND_TOOLKIT_HOME", str(tmp_path))
    paths = {name: executable(tmp_path / name) for name in ("nvcc", "hipcc", "ccec", "mpicc")}
    mpi = {"use_mpi": "1", "mpicc_path": paths["mpicc"]} if module is dcu else {}
    assert module.HOOKS.jittor_environment() == cpu.HOOKS.jittor_environment() | {variable: paths[compiler]} | mpi
    monkeypatch.setattr("shutil.which", lambda name: None)
    with pytest.raises(RuntimeError, match=f"needs {compiler}"):
        module.HOOKS.jittor_environment()


@pytest.mark.parametrize("module", [ascend, cuda, dcu])
def test_a_jittor_back_end_that_did_not_load_is_refused(module):
    with pytest.raises(RuntimeError, match="did not load"):
        module.HOOKS.start_jittor(jittor(), {})


@pytest.mark.parametrize(
    ("architecture", "settings", "precision"),
    [(80, {}, CONV), (80, {"tf32_matmul": True}, CONV | MATMUL), (70, {}, {})],
)
def test_jittor_on_cuda(architecture, settings, precision):
    jt = jittor(architecture, is_cuda=True)
    observed = cuda.HOOKS.start_jittor(jt, settings)
    assert (jt.flags.use_cuda, observed.versions["nvcc"], observed.precision) == (1, "12.2.140", precision)
    with pytest.raises(RuntimeError, match="tf32_conv"):
        cuda.HOOKS.start_jittor(jt, {"tf32_conv": not observed.settings["tf32_conv"]})


def test_jittor_on_rocm(tmp_path):
    jt = jittor(has_rocm=1, hipcc_path=executable(tmp_path / "hipcc", "HIP version: 6.3.1-0\nclang version 15.0.0"))
    assert dcu.HOOKS.start_jittor(jt, {}).versions == {"hipcc": "6.3.1-0"}
    assert jt.flags.use_cuda == 1
    with pytest.raises(RuntimeError, match="tf32_matmul"):
        dcu.HOOKS.start_jittor(jt, {"tf32_matmul": True})


def test_jittor_on_acl(tmp_path):
    jt = jittor(has_acl=1, jittor_path=str(tmp_path))
    assert ascend.HOOKS.start_jittor(jt, {}).precision == CONV | MATMUL
    (tmp_path / "extern/acl/aclnn").mkdir(parents=True)
    assert ascend.HOOKS.start_jittor(jt, {}).precision == MATMUL
    assert jt.flags.use_cuda == 1
    with pytest.raises(RuntimeError, match="jit_compile"):
        ascend.HOOKS.start_jittor(jt, {"jit_compile": False})
