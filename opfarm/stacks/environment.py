"""Building a stack: a virtual environment that holds the stack and nothing of opfarm."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from opfarm.cache import cache_dir
from opfarm.errors import SetupError, Unavailable, UsageError
from opfarm.stacks.host import Host
from opfarm.stacks.interpreter import inspect_python
from opfarm.stacks.lease import has_lease, is_in_use, take_lease
from opfarm.stacks.spec import StackSpec
from opfarm.stacks.versions import version_key

BUILT = "opfarm-built"  # written last, and touched on each use

_PYTHONS = [f"python3.{minor}" for minor in range(15, 7, -1)]
# These would put packages elsewhere, or make pip think that they are installed already.
_DIVERSIONS = ("PYTHONPATH", "PYTHONHOME", "PIP_TARGET", "PIP_PREFIX", "PIP_ROOT")


def python_of(
    spec: StackSpec, host: Host, say: Callable[[str], None], bare: bool = False, rebuild: bool = False
) -> str:
    """The stack's interpreter, built first if need be. Stacks with the same packages share one.

    A `bare` one has the framework's files alone, which is enough to compile its headers.
    """
    from filelock import lock_descriptor  # slow to import

    take_lease()
    base, version = _base_python(spec, host)
    arguments = [*_source(spec), f"{spec.framework}=={spec.version}"]
    arguments += ["--no-deps", "--no-compile"] if bare else ["numpy", *sorted(spec.pins)]
    key = hashlib.sha256(repr((os.path.realpath(base), version, arguments)).encode()).hexdigest()[:12]
    key = re.sub("^dc", "xc", key)  # Jittor takes any "-dc" in a command, a path's too, for nvcc's option
    folder = cache_dir() / "environments" / f"{spec.framework}{spec.version}-{key}"
    python = folder / "bin" / "python"
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with open(f"{folder}.lock", "w") as lock:
            if not lock_descriptor(lock.fileno(), blocking=False):
                say(f"waiting for another run to install {spec.name}")
                lock_descriptor(lock.fileno())
            if rebuild and not has_lease(folder.name):  # or another stack of this run has just done it
                if is_in_use(folder.name):
                    raise UsageError(f"{spec.name} cannot be rebuilt while another run uses it")
                (folder / BUILT).unlink(missing_ok=True)
            take_lease(folder.name)
            if not ((folder / BUILT).exists() and python.exists()):
                if spec.wheels and not os.path.isdir(spec.wheels):
                    raise Unavailable(f"there is no folder of wheels at {spec.wheels}")
                say(f"installing {spec.name} into {folder}")
                _build(base, folder, arguments, host, lock.fileno())
            (folder / BUILT).touch()
    except OSError as error:
        raise Unavailable(f"{folder} cannot be built: {error.strerror}") from error
    return str(python)


def releases(spec: StackSpec, package: str = "") -> list[str]:
    """Of a package, or else the framework, oldest first, from wherever the stack is installed from."""
    package = package or spec.framework
    output = _execute([*_pip(), "index", "versions", *_source(spec), package], Host(), "list releases")
    if not (listed := re.search(r"^Available versions: (.+)", output, re.M)):
        raise Unavailable(f"pip lists no release of {package}", output)
    return sorted({version.partition("+")[0] for version in listed[1].split(", ")}, key=version_key)


def _build(base: str, folder: Path, arguments: Sequence[str], host: Host, lock: int) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    try:
        _execute([base, "-m", "venv", "--without-pip", str(folder)], host, "make an environment", lock)
        _execute([*_pip(), f"--python={folder}/bin/python", "install", "--no-user", *arguments], host, "install", lock)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise


def _pip() -> list[str]:
    return [sys.executable, "-m", "pip", "--no-input", "--disable-pip-version-check"]


def _source(spec: StackSpec) -> list[str]:
    return ["--no-index", f"--find-links={spec.wheels}"] if spec.wheels else []


def _execute(command: Sequence[str], host: Host, purpose: str, *locks: int) -> str:
    """The child holds the lock too, so one that outlives a killed run never writes into the next build."""
    done = subprocess.run(
        command,
        env={name: value for name, value in host.environ.items() if name not in _DIVERSIONS},
        cwd="/",  # `python -m` imports from the current folder
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        pass_fds=locks,
    )
    if not done.returncode:
        return done.stdout
    # Where packages come from is the machine's own business, and a run is published.
    log = re.sub(r"\b(?:https?|file)://[^\s']+|(?<=host=')[^']+", "<index>", done.stdout)
    if missing := re.search(r"No matching distribution found for (.+)", log):
        raise Unavailable(f"could not {purpose}: pip finds no {missing[1]} for this Python and machine", log)
    if constraint := re.search(r"The user requested \(constraint\) (.+)", log):
        raise Unavailable(f"could not {purpose}: this machine's pip settings allow only {constraint[1]}", log)
    if build := re.search(r"depends on (torch==\S+\+cpu)", log):  # as torch_npu does on x86-64
        raise Unavailable(f"could not {purpose}: pip finds no {build[1]}; add PyTorch's CPU index to its settings", log)
    errors = re.findall(r"^ *(?:error|\w*Error): (.+)", log, re.M | re.I)
    is_machines = done.returncode < 0 or re.search(r"\[Errno \d+\]|ProxyError|SSLError|ConnectionError|timed out", log)
    cause = errors[0] if errors else f"exit status {done.returncode}"
    raise (Unavailable if is_machines else SetupError)(f"could not {purpose}: {cause}", log)


def _base_python(spec: StackSpec, host: Host) -> tuple[str, str]:
    """opfarm's own Python if it will do, or else the newest on PATH that will."""
    if spec.accepts_python(own := sys.version.split()[0]):
        return sys.executable, own
    for python in filter(None, (shutil.which(name, path=host.environ.get("PATH")) for name in _PYTHONS)):
        try:
            version = inspect_python(python, host).version
        except UsageError:  # a version manager's shim with nothing behind it
            continue
        if spec.accepts_python(version):
            return python, version
    raise Unavailable(f"it needs Python {spec.python}, and there is none on PATH")
