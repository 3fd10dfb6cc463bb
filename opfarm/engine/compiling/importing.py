"""Jittor's own import with a device compiler and no card, and whose fault it is when that fails."""

import re
from dataclasses import replace
from functools import partial

from opfarm.cases.verdict.judge import Verdict
from opfarm.diagnosis.builtin.compilers import killed_compiler
from opfarm.diagnosis.text import clean
from opfarm.engine.compiling.cases import IMPORT, LIBRARIES, ImportCase
from opfarm.engine.compiling.toolchain import Toolchain, absent_file, first_error
from opfarm.engine.resources import Resources
from opfarm.engine.variables import blame
from opfarm.engine.worker import Worker
from opfarm.errors import SetupError, Unavailable
from opfarm.outcome import Outcome, Reason
from opfarm.stacks.device import Card, device_kinds
from opfarm.worker.jittor.compile_only import ABSENT, MISREADS_ARRAYS
from opfarm.worker.jittor.no_card import MISFIT

DOES_NOT_BUILD = "the import does not build: "  # starts the setup error of a release that this toolkit rejects

_DEVICE_SOURCE = re.compile(r"extern/(?:cuda|rocm)/\S+[:(]\d|\.cu[:(]\d")  # which a build for the CPU never reads
_BACK_END_FAILED = re.compile(r"load \w+ failed, exception: (?!.*Run cmd failed)(.+)")
_REFUSAL = re.compile(r": (?:fatal |catastrophic )?error|undefined (?:symbol|reference)")
_PASSING_TROUBLE = re.compile(r"No space left|Disk quota|cannot be written|file too short|was killed")


class Import:
    def __init__(self, toolchain: Toolchain, resources: Resources) -> None:
        self.toolchain = toolchain
        architecture, program = toolchain.spec.compile_only, toolchain.located()
        variables = toolchain.compiler.variables(program, architecture, toolchain.host)
        toolkit = {**toolchain.stack().versions, "program": program, "architecture": architecture}
        toolkit["headers"] = toolchain.compiler.headers_digest(program, toolchain.host)  # all of it keys the cache
        how = toolchain.spec, toolchain.python, toolchain.host, _named(architecture), variables, toolkit
        self.new_worker = partial(Worker, resources, *how, computes=False)
        self.obstacle: Verdict | None = None  # why it cannot be imported here, whatever the toolkit
        self.absent: dict[str, str] = {}  # by Jittor's name for a vendor's library, what this machine lacks of it

    def attempt(self, worker: Worker) -> None:
        """Raise SetupError if the release does not build with this toolkit, or if the attempt says nothing."""
        try:
            worker.start()
        except SetupError as error:
            self.obstacle = self._obstacle(error, worker)
        else:
            parts = worker.observed["versions"].items()
            self.absent = {name.removeprefix(ABSENT): file for name, file in parts if name.startswith(ABSENT)}

    def verdict(self, case: ImportCase) -> Verdict:
        if self.obstacle:
            return self.obstacle if case is IMPORT else self.no_import
        if case is LIBRARIES and self.absent:
            return lacking(", ".join(self.absent.values()))
        return Verdict(Outcome.COMPILED)

    @property
    def no_import(self) -> Verdict:
        assert self.obstacle
        return replace(self.obstacle, log="")  # the import's own case has it

    def _obstacle(self, error: SetupError, worker: Worker) -> Verdict:
        told = f"{error}\n{error.log}"
        if killed_compiler(told) or _PASSING_TROUBLE.search(told):
            raise Unavailable(str(error), error.log)
        if misfit := re.search(f"{MISFIT} lib.*", told):
            raise SetupError(DOES_NOT_BUILD + misfit[0], error.log)
        if MISREADS_ARRAYS in str(error):
            return Verdict(Outcome.NOT_RUN, str(error), reason=Reason.LACKING)
        cause = _cause_of(error)
        if file := absent_file(cause) or absent_file(str(error)):
            return replace(lacking(file), log=error.log)
        if not _DEVICE_SOURCE.search(cause):
            if (blamed := blame(worker, error)).is_machines:
                raise blamed
            if failure := self._failure_on_the_cpu(worker):
                detail = f"it does not import here even for the CPU: {failure}"
                return Verdict(Outcome.NOT_RUN, detail, log=error.log, reason=Reason.NO_IMPORT)
        if _REFUSAL.search(cause):
            raise SetupError(DOES_NOT_BUILD + cause, error.log)
        raise Unavailable(f"the import failed, though no compiler or linker refused it: {cause}", error.log)

    def _failure_on_the_cpu(self, worker: Worker) -> str:
        """An old release may not suit this Python or g++, which says nothing about the toolkit."""
        cpu = next(kind for kind in device_kinds().values() if kind.is_host)
        spec, toolkit = replace(worker.spec, device=cpu.name, compile_only=""), cpu.probe(worker.host).versions
        control = replace(worker, spec=spec, card=_named(cpu.name), variables={}, toolkit=toolkit)
        try:
            control.start()
        except SetupError as error:
            if error.is_machines:
                raise
            return _cause_of(error)
        finally:
            control.close()
        return ""


def _cause_of(error: SetupError) -> str:
    """Jittor only warns of a back end that did not load. What fails after that is a consequence."""
    warning = _BACK_END_FAILED.search(clean(error.log))
    return warning[1] if warning else first_error(error.log) or str(error).partition("\n")[0]


def lacking(files: str) -> Verdict:
    return Verdict(Outcome.NOT_RUN, f"this machine lacks {files}", reason=Reason.LACKING)


def _named(name: str) -> Card:
    return Card("0", name, name, None, name)
