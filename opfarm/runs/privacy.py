"""What of a cause or a log may leave the machine. The rest stays in the run's local log."""

import os
import pwd
import re
import socket
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from opfarm.cache import cache_dir
from opfarm.cases.catalogue import SUITE
from opfarm.diagnosis.text import clean
from opfarm.outcome import Outcome
from opfarm.runs.merging import naming
from opfarm.runs.run import Header, Result
from opfarm.stacks.stack import Stack

_DETAIL_CHARACTERS, _CAUSE_CHARACTERS, _LINE_CHARACTERS = 400, 2000, 200
_READ_CHARACTERS = 4000  # of a line
_LOG_LINES = 8  # from each end

_SECRET_NAME = r"TOKEN|SECRET|PASS|_PWD|CREDENTIAL|KEY|AUTH|COOKIE|PRIVATE|DSN|WEBHOOK|_(?:PAT|AK|SK)$"
_HOST_NAME = r"HOSTNAME|SSH_CONNECTION|SLURMD_NODENAME|SLURM_(?:SUBMIT_HOST|CLUSTER_NAME|JOB_NODELIST)"
_SHORTEST_SECRET = 6  # shorter values are switches, such as TOKENIZERS_PARALLELISM=false
_ACCOUNTS = {"root", "admin", "user", "ubuntu", "runner", "nobody", "test", "ci", "dev", "guest", "localhost"}

# The only lines of a log that are kept: where in a framework it failed, and the messages of errors.
_NEEDED = re.compile(
    r'Traceback \(most|  File "(?:<packages>/|opfarm/ops/)|(?:\w+\.)*\w*(?:Error|Exception|Warning|Exit)\b(?::|$)'
    r"|\S+(?::\d+|\(\d+\)): (?:fatal )?(?:error|note)\b|\[Reason\]|Failed reason|\[(?:OP TYPE|Input|Output)\]"
    r"|\s*E[A-Z\d]\d{4}\b|\[ERROR\]|\[f \d{4} |Caught segfault|terminate called|\s*what\(\):"
)

# In format 1 these causes go on with whatever the script printed.
_QUOTED_OUTPUT = re.compile(r"(?s)(sourcing [^\n]{1,2000}? failed|does not run as Python 3\.8 or newer): .*")
_WORD = r"[^\s\"'`]"
_PUBLIC_FOLDER = re.compile(
    r"/(?:usr/(?:bin|include|lib\w*|local/(?:cuda|Ascend))|opt/(?:dtk|rocm|hyhal)|dev(?!/shm/)|proc|lib)\b"
)
_PUBLIC_FILE = re.compile(r"[\w.+-]+\.(?:sh|so[\d.]*|h|hpp|cuh|cc|cpp|cu)(?:\(\d+\))?")
_VERSION_LEAD = re.compile(r"(?:version|driver|firmware|cann|cuda|cudnn|jittor|not|release)\W{0,3}(?:is )?$|==$", re.I)


def _path(match: re.Match[str]) -> str:
    path = match["path"].rstrip(".")
    if _PUBLIC_FOLDER.match(path) and " " not in path:
        return match[0]
    name = path.rpartition("/")[2]
    return f"<path>{'/' + name if _PUBLIC_FILE.fullmatch(name) else ''}{match['path'][len(path) :]}"


def _address(match: re.Match[str]) -> str:
    """Four numbers are also how Jittor and some drivers count their releases."""
    lead = match.string[max(0, match.start() - 20) : match.start()]
    is_small = re.fullmatch(r"\d\.1?\d\.\d\d?\.\d\d?", match[1])
    is_version = (is_small or _VERSION_LEAD.search(lead)) and not re.search(r"\b(?:to|host|server|peer) $", lead)
    return match[0] if is_version and not match[2] else "<address>"


def _if_random(match: re.Match[str]) -> str:
    word = match[0]
    switches = len(re.findall(r"\d(?=[A-Za-z])|[A-Za-z](?=\d)", word))
    return "<secret>" if switches > 4 or len(re.findall("[a-z][A-Z]", word)) > len(word) / 4.5 else word


_Rule = tuple[str, str | Callable[[re.Match[str]], str]]
_FIRST_RULES: list[_Rule] = [
    (r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", ""),
    (r"(?m)^\++ .*|(?<=: )line \d+: .*", "<shell message>"),  # a shell quotes its script
    (r"(?i)\b[a-z][a-z0-9+]{1,20}://\S*[^\s\"'`).,;]", "<url>"),
    (rf"(?<!{_WORD}){_WORD}{{1,512}}@(?!@?[A-Z]+_\d|latest\b)[\w\[]{_WORD}*", "<address>"),
    (r"""(?<![^\s"'=(:IL])/[^\s"':]{0,512}/(?:site|dist)-packages\b""", "<packages>"),
    (r"""(?<![^\s"'=(:])/[^\s"':]{0,512}/bin/python[\d.]{0,6}""", "<python>"),
    (r"(?<=Command )'.*'(?= (?:returned|died|timed))", "<command>"),  # its arguments may be anything
    (r"""(?i)(--[\w-]{0,30}(?:token|secret|passw(?:or)?d|key|user)["',= ]{1,4})[^\s"',]+""", r"\1<secret>"),
    (r"opfarm_ops_\w+(?:[./]\w+)*", "<ops>"),  # that package is named after the user's folder
]
_LATER_RULES: list[_Rule] = [
    (r"""(?<=["'`\u2018])(?P<path>(?:~|\.\.?)?/[^\n"'`\u2019]{1,1000})(?=["'`\u2019])""", _path),
    (r"""(?:(?<![\w<>)\]/.*])|(?<=-[A-Za-z>]))(?P<path>(?:~[\w.-]*|\.\.?|/)?/[^\s/"'`:,;=*][^\s"'`:,;\])]*)""", _path),
    (r"(?<![\w<>/.+-])(?!(?:opfarm|jittor|torch|aten|c10|type|misc)\w*/)"
     r"(?P<path>(?:[\w.-]+/){1,30}[\w.+-]+\.[a-z]\w*)", _path),
    (r"(?<=module load )[^,\n]{1,200}?(?=,| failed|$)", "<module>"),
    (r"(?i)\b(?:GPU-|MIG-)?[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b(?:GPU|MIG)-[0-9a-f][0-9a-f-]{3,}", "<id>"),
    (r"(?<![\w.])(\d{1,3}(?:\.\d{1,3}){3})(:\d{1,5})?(?!\w|\.\d)", _address),
    (r"(?i)(?<![\w:])(?:(?:[0-9a-f]{1,4}:){5,7}|(?=[a-f]*\d)(?:[0-9a-f]{1,4}:){1,6}(?::[0-9a-f]{1,4}){0,5}:)"
     r"[0-9a-f]{1,4}(?![\w:])", "<address>"),
    (r"(?i)(?<![\w./-])(?!(?:torch\w*|jt|jittor|np|numpy|aten|self|opfarm)\.)(?:[a-z\d][\w-]{0,62}\.){1,8}"
     r"(?:(?:[a-z][\w-]{2,62}\.)(?!py|cc|cu|so|sh|gz|pt|to)[a-z]{2}|com|org|net|edu|gov|cn|io|ai|de|uk|local|lan|internal|corp|intra"
     r"|cloud|example|invalid|test)(?::\d+)?(?![\w.(/-]\w)\b", "<address>"),
    (r"(?<![\w./:<-])[a-z][\w-]{2,62}(?:\.[\w-]{1,62}){0,8}(?<!\.cc)(?<!\.py)(?<!\.h)(?<!\.cpp)(?<!\.cu):\d{4,5}\b(?!:\d)"
     r"|(?<=host=')[^']+", "<address>"),
    (r"(?i)((?:token|secret|passw(?:or)?d|passphrase|pwd|(?:api|access|private|licen[cs]e)[ _-]?key|credential"
     r"""|authorization|cookie)s?["']?(?: ?[:=] ?(?:bearer |basic )?| (?:is )?(?=["'`]?\S{0,80}\d))"""
     r"""|\bbearer |\bpassword (?:is )?)(?!<\w+>|(?:bearer|basic) )(?:"[^"\n]*"|'[^'\n]*'|\S+)""", r"\1<secret>"),
    (r"""\b([A-Z][A-Z\d_]{2,80}=)(?![A-Z_]+\b|<)(?:"[^"\n]{6,}"|'[^'\n]{6,}'|[^\s"']{6,})""", r"\1<secret>"),
    (r"\b(?:(?:gh[pousr]|github_pat|gl(?:pat|rt)|hf|sk|xox\w|npm|pypi)[-_]|AKIA|eyJ)[\w.-]{8,}", "<secret>"),
    (r"(?<![A-Za-z\d+])(?<!hash_)(?!0x|Z[NSTK\d])[A-Za-z\d+]{16,}={0,2}", _if_random),
]  # fmt: skip


class Scrubber:
    def __init__(self, *environments: Mapping[str, str], launchers: Sequence[str] = ()) -> None:
        """`environments` are those of the stacks, whose activation scripts may export more."""
        self._environments, self._launchers = environments, launchers
        variables = [pair for environment in (os.environ, *environments) for pair in environment.items()]
        hosts = [word for name, value in variables if re.fullmatch(_HOST_NAME, name) for word in value.split()]
        hosts = [name for host in (socket.gethostname(), *hosts) for name in (host, host.partition(".")[0])]
        caches = [f"{value}/opfarm" for name, value in variables if name == "XDG_CACHE_HOME" and value]
        caches += [f"{value}/.cache/opfarm" for name, value in variables if name == "HOME" and value]
        users = [*_account(), *(value for name, value in variables if name in ("USER", "LOGNAME", "SUDO_USER"))]
        secrets = [
            line for name, value in variables if re.search(_SECRET_NAME, name, re.I) for line in value.split("\n")
        ]
        self._secrets = sorted({s for s in secrets if len(s) >= _SHORTEST_SECRET}, key=len, reverse=True)
        launched = _any_of([launcher for launcher in launchers if " " in launcher]), "<launcher>"
        cached = _any_of([str(cache_dir()), *caches]) + r"(?:/[^\s\"':]*(?=/))?", "<cache>"
        names: list[_Rule] = [
            (_as_name([host for host in hosts if not host.isdecimal()], "host"), "<host>"),
            (_as_name(users, "user"), "<user>"),
            (_as_name([name for text in launchers for name in _names_in(text)], "host"), "<launcher>"),
        ]
        rules: list[_Rule] = [launched, *_FIRST_RULES, cached, *_LATER_RULES, *names]
        self._rules = [(re.compile(pattern), replacement) for pattern, replacement in rules]
        self._line = cache(self._scrubbed_line)

    def also(self, *environments: Mapping[str, str], launcher: str = "") -> "Scrubber":
        return Scrubber(*self._environments, *environments, launchers=[*self._launchers, launcher])

    def __call__(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "<secret>")
        text = _QUOTED_OUTPUT.sub(r"\1", clean(text))
        return "\n".join(map(self._line, text.split("\n")))

    def _scrubbed_line(self, line: str) -> str:
        line = line if len(line) <= _READ_CHARACTERS else line[:_READ_CHARACTERS].rpartition(" ")[0]
        for pattern, replacement in self._rules if line else ():
            line = pattern.sub(replacement, line)
        return line

    def result(self, result: Result) -> Result:
        if not (result.detail or result.log):
            return result
        sides = tuple(side._replace(result=self.result(side.result)) for side in result.sides)
        named = naming(sides) * (bool(sides) and result.outcome is Outcome.FLAKY)  # runners' names are public
        detail = named + self(result.detail.removeprefix(named))[:_DETAIL_CHARACTERS]
        return result._replace(detail=detail, log=self._log(result.log), sides=sides)

    def header(self, header: Header) -> Header:
        cause = header.setup_error and self(header.setup_error)[:_CAUSE_CHARACTERS]
        log = (
            self._log(header.setup_log) if header.is_broken else ""
        )  # or it is a script's, and says nothing of the stack
        return replace(header, stack=self.stack(header.stack), setup_error=cause, setup_log=log)

    def stack(self, stack: Stack) -> Stack:
        versions = {part: self._flags(version) for part, version in stack.versions.items()}
        return stack if versions == stack.versions else replace(stack, versions=versions)

    def _flags(self, version: str) -> str:
        """Build flags are recorded as versions. A digest keeps apart those that are cleaned to the same text."""
        cleaned = self(version) if re.search("[/=@]", version) else version
        return version if cleaned == version else f"{cleaned} #{zlib.crc32(version.encode(errors='replace')) >> 8:06x}"

    def _log(self, log: str) -> str:
        lines = (self(line) for line in clean(log).split("\n") if line.startswith("  File") or _NEEDED.match(line))
        kept = [line[:_LINE_CHARACTERS] for line in lines if _NEEDED.match(line)]
        if len(kept) > 2 * _LOG_LINES:
            kept[_LOG_LINES:-_LOG_LINES] = ["[...]"]
        return "\n".join(kept)


def _names_in(launcher: str) -> list[str]:
    """Of hosts, users, containers, partitions and keys: its arguments and its options' values, but the short ones."""
    values = [word.rpartition("=")[2].strip("'\"") for word in launcher.split()[1:]]
    names = [name for value in values if not value.startswith("-") for name in value.split("@")]
    return [name for name in names if len(name) > 3 and not name.isdecimal() and name != "exec"]


def _account() -> list[str]:
    try:
        return [pwd.getpwuid(os.getuid()).pw_name]
    except KeyError:  # a container run with an arbitrary user id
        return []


def _as_name(names: list[str], label: str) -> str:
    """A name that is also a word of errors, such as `root`, `max` or `cuda`, goes only where it is called one."""
    words = [name for name in names if name in _ACCOUNTS or name in _vocabulary()]
    others = [name for name in names if name not in words]
    return rf"(?<![^\W_]|<){_any_of(others)}|(?<=\b{label}[ =]){_any_of(words)}"


@cache
def _vocabulary() -> frozenset[str]:
    engine = Path(__file__).parents[1]
    sources = [*SUITE.glob("*.py"), *engine.glob("diagnosis/builtin/*.py"), *SUITE.parent.glob("devices/*/sig*.py")]
    return frozenset(re.findall("[a-z]{3,}", " ".join(path.read_text(encoding="utf-8") for path in sources)))


def _any_of(words: list[str]) -> str:
    options = "|".join(map(re.escape, sorted(set(filter(None, words)), key=len, reverse=True))) or "(?!)"
    return rf"(?:{options})(?![^\W_])"
