"""Made-up Jittor releases, which hold one header and cannot be imported, and a made-up hipcc."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

from opfarm.runs.run import Run
from opfarm.runs.runfile import read_run

# It answers as the header tells it to: a line `//! TEXT` is printed, and fails the compile.
HIPCC = """#!/bin/sh
for argument; do case $argument in
    --version) echo "HIP version: 9.9.1"; echo "clang version 17.0.0"; exit;;
    --offload-arch=gfx1) echo "clang: error: invalid target ID 'gfx1'"; exit 1;;
    -I*/src) header=${argument#-I}/type/fp16_compute.h;;
    *.cc) source=$argument;;
esac; done
[ "$HIP_PLATFORM" = amd ] || exit 9
grep -q fp16_compute.h "$source" || exit 0
grep -q hang "$header" && exec sleep 30
! sed -n 's|^//! ||p' "$header" | grep .
"""
GOOD = "#pragma once\n"
STAND_INS = Path(__file__).parents[1] / "engine/stand_ins"
# Its build prints the variable DEVICE_ERROR, or CPU_ERROR, and fails. With none, it is the stand-in Jittor.
FAILING_IMPORT = f"""import os
if error := os.environ.get("DEVICE_ERROR" if os.environ["hipcc_path"] else "CPU_ERROR"):
    print(error)
    os._exit(1)
__path__ = [{str(STAND_INS / "mock_jittor/jittor")!r}]
exec(open(__path__[0] + "/__init__.py").read())
"""


def rejected(message: str, line: int = 7) -> str:
    return f"//! jittor/src/type/fp16_compute.h:{line}:15: error: {message}\n"


def files_of(version: str, header: str | None, init: str = "import tqdm_is_absent\n") -> dict[str, str]:
    info = f"jittor-{version}.dist-info"
    return {
        "jittor/__init__.py": init,
        "jittor_utils.py": "pool_size = 0\n",
        "jittor/src/common.h": "",
        **({} if header is None else {"jittor/src/type/fp16_compute.h": header}),
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: jittor\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/RECORD": "",
    }


def unpacked(folder: Path, version: str, header: str | None, *init: str) -> str:
    """For PYTHONPATH."""
    for name, text in files_of(version, header, *init).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return str(folder)


def wheel(folder: Path, version: str, header: str = GOOD) -> Path:
    folder.mkdir(exist_ok=True)
    path = folder / f"jittor-{version}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in files_of(version, header).items():
            archive.writestr(name, text)
    return path


def hipcc(folder: Path) -> str:
    path = folder / "hipcc"
    path.write_text(HIPCC)
    path.chmod(0o755)
    return str(path)


def write_matrix(folder: Path, *entries: dict[str, object]) -> Path:
    path = folder / "matrix.yaml"
    path.write_text(json.dumps({"stacks": entries}))
    return path


def opfarm(folder: Path, *arguments: str, program="opfarm", **variables: str) -> subprocess.CompletedProcess[str]:
    environ = {**os.environ, "XDG_CACHE_HOME": str(folder / "cache"), **variables}
    command = [sys.executable, "-m", program, *arguments]
    return subprocess.run(command, cwd=folder, env=environ, capture_output=True, text=True)


def stored(folder: Path) -> list[Run]:
    return [read_run(path) for path in sorted(folder.glob("results/*/*.run"))]
