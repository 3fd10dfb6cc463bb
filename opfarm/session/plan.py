"""From the options to what will run: the cases, the stacks, and how many workers."""

import contextlib
import os
import re
import shutil
import sys
from argparse import Namespace
from collections.abc import Mapping
from functools import cached_property

from opfarm.cases.case import Case
from opfarm.cases.catalogue import Catalogue
from opfarm.cases.selection import Selection
from opfarm.cases.workload import load_workload
from opfarm.compare.report import some
from opfarm.compare.scope import Scope
from opfarm.compiling.cases import Compiles, select_compiles
from opfarm.errors import SetupError, UsageError, require
from opfarm.launch.link import far_environments, reach
from opfarm.session.subject import Subject
from opfarm.stacks.declared import Declared, load_declared, named
from opfarm.stacks.device import DeviceKind, device_kinds
from opfarm.stacks.host import Host
from opfarm.stacks.launcher import DEFAULT_PYTHON, launcher_words
from opfarm.stacks.lease import touch_environment_of
from opfarm.stacks.python import FRAMEWORKS, inspect_python
from opfarm.stacks.stack import DOWNLOADS, SWITCH, Stack, Target, activated, located_step
from opfarm.supervisor import memory
from opfarm.supervisor.examiner import binding_module

_BYTES_PER_WORKER = 4 * memory.GIB
_CASES_PER_WORKER = {"torch": 400, "jittor": 4}  # with fewer, starting a worker costs more than it saves
_DECLARED_OPTIONS = ("launcher", "python", "framework", "activate", "set", "compile_only")  # matrix.yaml settles these


class Plan:
    def __init__(self, options: Namespace) -> None:
        self.options = options
        self._workers: int | str | None = getattr(options, "numprocesses", None)
        self.catalogue = Catalogue(options.farm_ops)
        selection = Selection(options.farm_op, options.farm_case, options.farm_workload, options.farm_tier)
        if self.declared:
            compiling = {stack.device for stack in self.declared if stack.compile_only}
            runs = not all(stack.compile_only for stack in self.declared)
        else:
            runs = not options.farm_compile_only
            compiling = set() if runs else {kind.name for kind in self.kinds}
        self.cases: list[Case] = selection.of(self.catalogue) if runs else []
        self.workload = load_workload(options.farm_workload, self.catalogue) if runs and options.farm_workload else None
        self.headers_only = options.farm_depth == "headers"
        if self.headers_only and runs:
            raise UsageError("--depth headers is for compile-only stacks alone")
        self.compiles: dict[str, Compiles] = {  # by device kind
            kind.name: select_compiles(selection, self.catalogue, kind.compiler, self.headers_only)
            for kind in self.kinds
            if kind.compiler and kind.name in compiling
        }
        if (runs and not self.cases) or not all(map(any, self.compiles.values())):
            lacking = some(self.workload.uncovered) if self.workload else ""
            hint = f"; the suite lacks {lacking}" * bool(lacking)
            hint += "; --depth headers takes the header cases alone" * self.headers_only
            raise UsageError(f"no case fits all of the given --op, --workload and --tier{hint}")

    @cached_property
    def asked(self) -> list[str]:
        """The ops that were named, or that the workload needs of any stack. Naming a case asks for no whole op."""
        cases = self.workload.cases if self.workload else []
        portable = {case.op.name for case in cases if case.op.bindings.keys() & FRAMEWORKS}
        return [] if self.options.farm_case else self.options.farm_op or sorted(portable)

    def uncovered(self, stack: Stack) -> list[str]:
        """What was asked for, and no case tests on this stack."""
        is_whole = self.workload and not (self.options.farm_op or self.options.farm_case)
        lacking = self.workload.uncovered if self.workload and is_whole else ()
        scope = Scope([case.id for case in self.cases], uncovered=lacking, asked=self.asked)
        bound = {case.id for case in self.cases if self.asked and binding_module(case, stack)}
        return [] if stack.is_compile_only else scope.untested(bound)

    @cached_property
    def declared(self) -> list[Declared]:
        """The stacks that --stack names."""
        if not self.options.farm_stack:
            if self.options.farm_matrix:
                raise UsageError("--matrix says where --stack looks; name a stack too")
            return []
        for name in _DECLARED_OPTIONS:
            if getattr(self.options, f"farm_{name}"):
                raise UsageError(f"--{name.replace('_', '-')} does not go with --stack; matrix.yaml settles that")
        listed = load_declared(self.options.farm_matrix)
        stacks = {stack.name: stack for stack in (named(listed, name) for name in self.options.farm_stack)}
        for stack in stacks.values():
            if self._marked and stack.device not in self._marked:
                raise UsageError(f"{stack.name} runs on {stack.device}, not on {' or '.join(self._marked)}")
        return list(stacks.values())

    @cached_property
    def _marked(self) -> list[str]:
        """The device kinds that the marker expression asks for."""
        asked = re.findall(r"\w+", re.sub(r"\bnot\s*(\w+|\(.*?\))", "", self.options.markexpr))
        require("device kind", [word for word in asked if word not in ("and", "or")], device_kinds())
        return [name for name in device_kinds() if name in asked]

    @cached_property
    def kinds(self) -> list[DeviceKind]:
        """Those of the named stacks, or of the marker expression, or else the CPU."""
        names = [stack.device for stack in self.declared] or self._marked
        return [kind for name, kind in device_kinds().items() if (name in names if names else kind.is_host)]

    @cached_property
    def subjects(self) -> list[Subject]:
        subjects = list(map(Subject.of, self.declared)) or self._installed_subjects()
        for subject in subjects:
            subject.headers_only = self.headers_only
        return subjects

    @property
    def targets(self) -> list[Target]:
        return [subject.target for subject in self.subjects]

    def environments(self) -> list[Mapping[str, str]]:
        """Of the stacks that can be activated, and of their launchers."""
        found = []
        for subject in self.subjects:
            with contextlib.suppress(SetupError):
                found.append(subject.host.environ)
        return [*found, *far_environments()]

    def _installed_subjects(self) -> list[Subject]:
        """The frameworks of one interpreter. With no stack to file it under, an absent device is the user's error."""
        launcher, architecture = self.options.farm_launcher, self.options.farm_compile_only or ""
        wanted = [self.options.farm_framework] if self.options.farm_framework else list(FRAMEWORKS)
        require("framework", wanted, FRAMEWORKS)
        if architecture:
            self._check_compile_only(wanted)
            wanted = ["jittor"]
        settings = {(kind, name): self._settings(kind, name) for kind in self.kinds for name in wanted}
        try:
            host, python, steps = self._local() if launcher is None else self._launched(launcher)  # this may queue
        except SetupError as error:
            raise UsageError(error.in_full) from error
        interpreter = inspect_python(python, host)
        frameworks = [name for name in wanted if name in interpreter.packages]
        subjects = [
            Subject(
                Target(python, framework, kind.name, settings[kind, framework], steps, architecture, "", launcher or "")
            )
            for kind in self.kinds
            for framework in frameworks or wanted
        ]
        for subject in () if architecture else subjects:
            subject.host, subject.interpreter = host, interpreter
            _ = subject.cards  # raises if there are none
        if not frameworks:
            raise UsageError(f"{python} has no {' or '.join(wanted)}; install it, or name another with --python")
        return subjects

    def _check_compile_only(self, frameworks: list[str]) -> None:
        if not all(kind.compiler for kind in self.kinds):
            able = [name for name, kind in device_kinds().items() if kind.compiler]
            raise UsageError(f"--compile-only needs a device kind that has a compiler: {' or '.join(able)}")
        if not re.fullmatch(r"[a-z0-9_]{1,60}", architecture := self.options.farm_compile_only):
            examples = " or ".join(kind.compiler.architecture for kind in self.kinds if kind.compiler)
            raise UsageError(f"--compile-only {architecture}: that is no architecture, such as {examples}")
        if "jittor" not in frameworks or self.options.farm_set:
            raise UsageError("--compile-only compiles Jittor, and takes no other --framework and no --set")

    def _local(self) -> tuple[Host, str, tuple[str, ...]]:
        steps = tuple(located_step(step, os.path.abspath) for step in self.options.farm_activate)
        host = activated(steps)
        return host, self._python(host), steps

    def _launched(self, launcher: str) -> tuple[Host, str, tuple[str, ...]]:
        launcher_words(launcher)
        if self.options.farm_compile_only:
            raise UsageError("--compile-only needs no card and does not go with --launcher; run opfarm on that side")
        python, steps = self.options.farm_python or DEFAULT_PYTHON, tuple(self.options.farm_activate)
        return reach(launcher, python, steps), python, steps

    def _python(self, host: Host) -> str:
        given = os.path.expanduser(self.options.farm_python or sys.executable)
        found = shutil.which(os.path.join(given, "bin", "python")) or shutil.which(given, path=host.environ.get("PATH"))
        if not found:
            raise UsageError(f"--python {given}: there is no such program")
        touch_environment_of(os.path.abspath(found))
        return os.path.abspath(found)  # not resolved: a virtual environment's python is a link out of it

    def _settings(self, kind: DeviceKind, framework: str) -> dict[str, bool]:
        settings = {}
        for assignment in self.options.farm_set:
            name, _, value = (part.strip() for part in assignment.lower().partition("="))
            name = name.replace("-", "_")
            require("setting", [name], {DOWNLOADS, *(name for kind in self.kinds for name in kind.settings)})
            if value not in SWITCH:
                raise UsageError(f"--set {assignment}: write {name}=on or {name}=off")
            if name in kind.settings_of(framework):
                settings[name] = SWITCH[value]
        return settings

    def workers_for(self, subject: Subject) -> int:
        """What -n asks for, or else as many as have enough to do."""
        if isinstance(self._workers, int):
            return max(1, self._workers)
        cases = self.compiles[subject.kind.name].kernels if subject.target.compile_only else self.cases
        worthwhile = max(1, len(cases) // _CASES_PER_WORKER[subject.target.framework])
        return _limit(subject) if self._workers else min(_limit(subject), worthwhile)


def _limit(subject: Subject) -> int:
    """One for each card, or for each core that the host's memory can feed."""
    if not subject.needs_no_card:
        return len(subject.cards)
    hosts = [Host(), *([subject.host] if subject.target.launcher else [])]
    return min(min(host.cores(), max(1, memory.available(host) // _BYTES_PER_WORKER)) for host in hosts)
