"""Compiling one header, and telling the header's fault from the toolkit's."""

import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from opfarm.cases.verdict.judge import Verdict
from opfarm.diagnosis import diagnose
from opfarm.diagnosis.text import clean
from opfarm.engine.compiling.cases import HeaderCase
from opfarm.errors import SetupError, Unavailable
from opfarm.outcome import Outcome, Reason
from opfarm.stacks.host import HUNG
from opfarm.stacks.installation import Installation
from opfarm.stacks.stack import COMPILE_ONLY, Stack
from opfarm.worker.jittor.adapter import USER_FLAGS

PROOF_SECONDS = 300

_ERROR = re.compile(r"^\S.{0,500}?(?::\d+|\(\d+\)): (?:fatal |catastrophic )?error.*|^.*\bld: cannot find .*", re.M)
_MISSING_HEADER = re.compile(r"fatal error: (?:'(\S+)' file not found|(\S+): No such file)")
_MISSING_OTHER = re.compile(
    r"No module named '(\w+)|file (\S+) not found in|([^\s/]+): cannot open shared|(python3[\d.]*-config) not found"
    r"|cannot find -l(\w+)|No such file or directory: '(?:\S*/)?(\S+\+\+)'"
)
_JITTOR_FOLDER = re.compile(r"^/\S*/(?:\w+_)?jittor/(?=src/|extern/)")  # of Jittor, or of its translation


def first_error(log: str) -> str:
    """A compiler's or a linker's; empty if there is none."""
    found = _ERROR.search(clean(log))
    return _JITTOR_FOLDER.sub("jittor/", found[0]) if found else ""


def absent_file(error: str) -> str:
    """The file or package that an error misses; empty if it is about something else."""
    found = _MISSING_HEADER.search(error) or _MISSING_OTHER.search(error)
    if not found:
        return ""
    *folders, name = filter(None, found[found.lastindex or 0].split("/"))
    return f"{name} of {folders[0]}" if folders else name  # a run keeps no path


class Toolchain:
    def __init__(self, installation: Installation) -> None:
        assert installation.kind.compiler
        self.spec, self.compiler = installation.spec, installation.kind.compiler
        self.python, self.interpreter = installation.python, installation.interpreter
        self.host, self.program = self.compiler.on(installation.host), self.compiler.require(installation.host)
        self.sources = Path(self.interpreter.folders["jittor"], "src")

    def stack(self) -> Stack:
        """Python and NumPy are no part of it: an import that fails because of them says nothing of the toolkit."""
        versions = self.compiler.companions(self.program.path, self.host)
        versions.update({"jittor": self.interpreter.packages["jittor"], self.compiler.name: self.program.version})
        versions.update({name: self.host.environ[name] for name in USER_FLAGS if self.host.environ.get(name)})
        chip = self.spec.compile_only
        return Stack("jittor", self.spec.device, chip, chip, dict(sorted(versions.items())), {COMPILE_ONLY: True})

    def located(self) -> str:
        return self.compiler.locate(self.program.path, self.host)

    def prove(self) -> None:
        """The toolkit must compile its own headers for this architecture before it can judge any other."""
        if not self.sources.is_dir():
            raise SetupError(f"this Jittor has no C++ sources in {self.sources}")
        status, log = self._compile((), PROOF_SECONDS)
        if status:
            cause = diagnosis.cause if (diagnosis := diagnose(log)) else log.strip().partition("\n")[0]
            where = f"{self.compiler.name} does not compile its toolkit's own headers for {self.spec.compile_only}"
            raise Unavailable(f"{where}: {cause or f'exit status {status}'}", log)

    def compile_header(self, case: HeaderCase, seconds: float) -> Verdict:
        if not (self.sources / case.path).is_file():
            return Verdict(Outcome.NOT_RUN, f"this release has no {case.path}", reason=Reason.NO_HEADER)
        status, log = self._compile([case.path], seconds)
        if not status:
            return Verdict(Outcome.COMPILED)
        if status == HUNG:
            return Verdict(Outcome.TIMEOUT, f"no answer in {seconds:g} s")
        if missing := _MISSING_HEADER.search(log):
            raise SetupError(f"the toolkit has no {missing[1] or missing[2]}, which {case.path} needs", log)
        diagnosis = diagnose(log)
        if diagnosis and diagnosis.outcome is Outcome.COMPILE_ERROR and status > 0:
            return Verdict(Outcome.COMPILE_ERROR, diagnosis.cause, log=log)
        cause = diagnosis.cause if diagnosis else f"{self.compiler.name} ended with status {status} and named no error"
        return Verdict.interrupted(cause, log)

    def _compile(self, headers: Sequence[str], seconds: float) -> tuple[int, str]:
        with tempfile.TemporaryDirectory(prefix="opfarm-") as scratch:
            for name, own in self.compiler.stand_ins.items():
                Path(scratch, name).write_text(f"#include <{own}>\n")
            source = Path(scratch, "kernel.cc")
            source.write_text("".join(f"#include <{name}>\n" for name in (*self.compiler.toolkit_headers, *headers)))
            flags = [*self.compiler.flags(self.spec.compile_only), "-DJIT_cuda", "-DHAS_CUDA"]
            flags += [f"-I{scratch}", f"-I{self.sources}", "-c", str(source), "-o", f"{scratch}/kernel.o"]
            status, log = self.host.run(self.program.path, *flags, seconds=seconds)
        return status, log.replace(f"{scratch}/", "").replace(f"{self.sources.parent.parent}/", "")
