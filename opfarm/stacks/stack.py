"""A stack as it is asked for, and as it is observed."""

import hashlib
import json
import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property

from opfarm.errors import SetupError
from opfarm.stacks.host import Host, parse_environment

COMPILE_ONLY = "compile_only"  # the setting of a stack that has a device compiler and runs nothing
HEADERS_ONLY = "headers_only"  # and of one that was not imported, and so is known to compile nothing else
DOWNLOADS = "downloads"  # Jittor's own, on any device
BUILD = "build"  # the part of a stack whose files are not those of its release
INF_NAN = "inf_nan"  # the one capability that is no dtype
SWITCH = {**dict.fromkeys(("on", "true", "yes", "1"), True), **dict.fromkeys(("off", "false", "no", "0"), False)}

_OPTIONAL_STEP = re.compile(r"optional +(?P<script>.+?)(?P<options>(?: +-\S+)*)")


class Unavailable(SetupError):
    """This machine cannot have the stack at all, which says nothing about the stack."""

    is_machines = True


@dataclass(frozen=True)
class Target:
    """How to reach a stack."""

    python: str
    framework: str
    device: str
    settings: Mapping[str, bool] = field(default_factory=dict)
    activate: tuple[str, ...] = ()  # scripts to source first
    compile_only: str = ""  # the architecture
    declared_as: str = ""  # its name in matrix.yaml
    launcher: str = ""  # with one, the interpreter and the scripts are those of its far side

    @property
    def name(self) -> str:
        return self.declared_as or "-".join(filter(None, [self.framework, self.device, self.compile_only]))

    def as_asked(self, versions: Mapping[str, str], chip: str = "") -> "Stack":
        """What a `setup-error` is filed under when the stack could not be had, and so not observed."""
        chip, settings = (self.compile_only, {COMPILE_ONLY: True}) if self.compile_only else (chip, self.settings)
        return Stack(self.framework, self.device, chip, chip, dict(sorted(versions.items())), settings)

    def options(self) -> list[str]:
        """The options of `opfarm run` that select this target."""
        settings = [f"--set={name}={'on' if on else 'off'}" for name, on in self.settings.items()]
        scripts = [f"--activate={script}" for script in self.activate]
        return [
            *([f"--launcher={self.launcher}"] if self.launcher else []),
            f"--python={self.python}",
            f"--framework={self.framework}",
            f"--device={self.device}",
            *settings,
            *scripts,
            *([f"--compile-only={self.compile_only}"] if self.compile_only else []),
        ]


@dataclass(frozen=True)
class Stack:
    """What was tested. Every field is observed, none copied from the configuration."""

    framework: str
    device: str
    chip: str = ""
    family: str = ""
    versions: Mapping[str, str] = field(default_factory=dict)  # by part: torch, numpy, python, cc, cann, driver, ...
    settings: Mapping[str, bool] = field(default_factory=dict)
    precision: Mapping[str, int] = field(default_factory=dict)  # see worker.hooks.Observed

    @property
    def framework_version(self) -> str:
        return self.versions.get(self.framework, "unknown")

    @property
    def is_compile_only(self) -> bool:
        return self.settings.get(COMPILE_ONLY, False)

    @property
    def is_headers_only(self) -> bool:
        return self.settings.get(HEADERS_ONLY, False)

    def as_headers_only(self) -> "Stack":
        """Headers alone are filed apart, so that they never answer for the whole release."""
        return replace(self, settings={**self.settings, HEADERS_ONLY: True})

    @property
    def is_demoted(self) -> bool:
        """Whether it runs any float32 as float16."""
        return not self.precision.keys().isdisjoint(("all", "half"))

    @property
    def title(self) -> str:
        extent = "headers only" if self.is_headers_only else "compile-only"
        place = f"for {self.device} {self.chip}, {extent}" if self.is_compile_only else f"on {self.device}"
        return f"{self.framework} {self.framework_version} {place}"

    @cached_property
    def id(self) -> str:
        """Readable, safe as a file name, and different for any two stacks that differ."""
        version = "".join(c if c.isascii() and c.isalnum() else "." for c in self.framework_version.partition("+")[0])
        digest = hashlib.sha256(json.dumps(asdict(self), sort_keys=True).encode()).hexdigest()[:8]
        return f"{self.framework}{version}-{self.device}-{digest}"


def lacking(capability: str) -> str:
    """As it reads after "no"."""
    return "Inf and NaN" if capability == INF_NAN else capability


def is_module_command(step: str) -> bool:
    return step.startswith("module ")


def shell_word(path: str) -> str:
    """Quoted, but for a leading `~/`."""
    return f"~/{shlex.quote(path[2:])}" if path.startswith("~/") else shlex.quote(path)


def located_step(step: str, locate: Callable[[str], str]) -> str:
    """With its script's path passed through `locate`."""
    if optional := _OPTIONAL_STEP.fullmatch(step):
        return f"optional {locate(optional['script'])}{optional['options']}"
    return step if is_module_command(step) else locate(step)


def _command_of(step: str) -> str:
    if optional := _OPTIONAL_STEP.fullmatch(step):
        script = shell_word(optional["script"])
        return f"{{ [ ! -e {script} ] || source {script} {shlex.join(optional['options'].split())}; }}"
    return shlex.join(step.split()) if is_module_command(step) else f"source {shell_word(step)}"


def after_activation(steps: tuple[str, ...], script: str) -> list[str]:
    """The command that runs `script` in a fresh shell after `steps`: scripts, optional ones, and `module` commands."""
    login = ["--login"] if any(map(is_module_command, steps)) else []  # the profile defines `module`
    return ["bash", *login, "-c", " && ".join([*map(_command_of, steps), script])]


def activated(steps: tuple[str, ...], host: Host | None = None) -> Host:
    """`host`, or else this machine, with the environment that `steps` leave."""
    host, mark = host or Host(), "opfarm-environment:"
    if not steps:
        return host
    status, output = host.run(*after_activation(steps, f"{{ set +x; }} 2>/dev/null && printf {mark} && env -0"))
    said, found, variables = output.partition(mark)
    if not found:  # what a script prints may hold its secrets, so that goes in the log alone
        absent = [step for step in steps if f"{step}: No such file" in said]
        cause = f"there is no activation script {absent[0]}" if absent else f"sourcing {', '.join(steps)} failed"
        raise Unavailable(cause if absent else f"{cause}, with status {status}", said)
    return replace(host, environ=parse_environment(variables))
