"""A synthetic farm's repository: runners, their nightly reports, and runs of today's suite with made-up outcomes.

Every night moves 2% of the errors on each accelerator, a flaky case comes and goes, and a few nights are lost to a
setup error. Every month before the last, the suite had other cases and other definitions.
"""

import json
import lzma
import random
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from datetime import datetime, timedelta, timezone
from functools import cache
from itertools import product, repeat
from pathlib import Path

from opfarm.case_id import CaseId
from opfarm.farm.night.job_report import JobReport
from opfarm.farm.runners.runner import Device, Runner
from opfarm.outcome import Outcome, Reason
from opfarm.runs import runfile
from opfarm.runs.fields import columns_of, header_line
from opfarm.runs.run import Header, Result, Run
from opfarm.runs.suite_index import shipped_suite
from opfarm.stacks.stack import Stack

RELEASES = {"torch": ["2.1.2", "2.7.1", "2.13.0"], "jittor": ["1.3.9.14", "1.3.10.0", "1.3.11.0"]}
MACHINES = [
    ("cuda", "GPU", {"cuda": "12.4", "driver": "550.54"}),
    ("cpu", "x86", {}),
    ("npu", "310P", {"cann": "8.0.RC1", "torch_npu": "2.1.0", "driver": "23.0.1"}),
    ("npu", "910B", {"cann": "8.2.RC1", "torch_npu": "2.1.0", "driver": "24.1.rc3"}),
    ("dcu", "DCU", {"dtk": "24.04.3", "driver": "6.2.26"}),
]
FINDINGS = [Outcome.FAIL, Outcome.FAIL, Outcome.UNSUPPORTED, Outcome.COMPILE_ERROR, Outcome.ERROR]
CHECK = ["check", "jittor==1.3.10.0", "jittor==1.3.11.0", "--chip", "gpu0"]  # every farm can answer it


def make_farm(folder: Path, machines: int, nights: int) -> None:
    """Each machine runs every release every night."""
    starts = nights_until_now(nights)
    stacks = [stack for number in range(machines) for stack in _stacks_on(number)]
    shipped_suite()
    with ProcessPoolExecutor() as pool:
        made = pool.map(record, repeat(folder / "results"), stacks, repeat(starts))
        _describe(folder, dict(zip((stack.id for stack in stacks), made, strict=True)), stacks, starts)


def nights_until_now(nights: int) -> list[str]:
    now = datetime.now(timezone.utc)
    return [f"{now - timedelta(days=age):%Y-%m-%dT%H:%M:%S.%fZ}" for age in reversed(range(nights))]


def _stacks_on(machine: int) -> list[Stack]:
    device, model, parts = MACHINES[machine % len(MACHINES)]
    family, stacks = f"{model}{machine}", []
    for framework, releases in RELEASES.items():
        usable = {part: version for part, version in parts.items() if part != "torch_npu" or framework == "torch"}
        for release in releases:
            versions = {framework: release, "numpy": "1.26.4", "python": "3.11.2", **usable}
            stacks.append(Stack(framework, device, f"Synthetic {family}", family, versions))
    return stacks


def _describe(folder: Path, runs: dict[str, list[str]], stacks: list[Stack], starts: list[str]) -> None:
    """farm.yaml, matrix.yaml, the runners and their reports."""
    files, entries, tasks = {"farm.yaml": json.dumps({"name": "synthetic"})}, [], defaultdict(dict)
    for stack in stacks:
        name = stack.family.lower()
        entry = {"framework": stack.framework, "versions": [stack.framework_version], "device": stack.device}
        entries.append({**entry, "chip": stack.family, "label": name})
        tasks[name][f"{stack.framework}{stack.framework_version}-{stack.device}-{name}"] = runs[stack.id]
        runner = Runner(name, "cron", "x86_64", [Device(stack.device, stack.chip, stack.family)])
        files[f"runners/{name}.json"] = json.dumps(asdict(runner))
    files["matrix.yaml"] = json.dumps({"stacks": entries})
    for name, (night, started) in product(tasks, enumerate(starts)):
        report = JobReport(
            name, started, {task: [found[night]] for task, found in tasks[name].items()}, arrived=started
        )
        files[f"results/{report.path}"] = report.encode().decode()
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def record(results: Path, stack: Stack, starts: list[str]) -> list[str]:
    """A run for each start, and their paths within `results`."""
    nightly, paths = _Nightly(results, stack), []
    for night, started in enumerate(starts):
        age = len(starts) - 1 - night
        if not night or age % 30 == 29:
            nightly.adopt(months_ago=age // 30)
        paths.append(nightly.night(started, may_be_lost=age > 1))
    return [path.relative_to(results).as_posix() for path in paths]


def _suite_of(months_ago: int, today: dict[CaseId, str]) -> dict[CaseId, str]:
    """Fingerprints by case. Each month adds an op, redefines one and retires a case; one op went half a year ago."""
    ops, months = sorted(shipped_suite().ops), range(months_ago)
    absent, redefined, shrunk = ({ops[(7 * month + n) % len(ops)] for month in months} for n in (1, 2, 3))
    cases = {c: f[::-1] if c.op in redefined else f for c, f in today.items()}
    cases = {case: fingerprint for case, fingerprint in cases.items() if case.op not in absent}
    cases.update({CaseId(op, "retired", "float32", "forward"): "0" * 8 for op in shrunk})
    return {**cases, **({CaseId("dropped", "small", "float32", "forward"): "1" * 8} if months_ago > 6 else {})}


@cache
def _chance(*seed: str) -> float:
    return random.Random(" ".join(seed)).random()


def _made_up(case: CaseId, stack: Stack) -> Result:
    """About one op and dtype in twenty fails, and releases on one machine share most of them."""
    op, dtype = case.op, case.dtype
    rng = random.Random(case + stack.chip)
    allowance = float(f"{10 ** rng.uniform(-6, -1):.2g}")
    if _chance(op, dtype, stack.chip, stack.framework) > 0.04 and _chance(op, dtype, stack.id) > 0.01:
        error = float(f"{allowance * rng.uniform(0.005, 0.5):.2g}")
        return Result(case, "", Outcome.PASS, "", *((error, allowance) if rng.random() < 0.7 else (0.0, 0.0)))
    fate = random.Random(f"{op}{dtype}{stack.chip}{stack.framework}")
    if (outcome := fate.choice(FINDINGS)) is Outcome.FAIL:
        detail = f"out[{rng.randrange(4096)}] is {rng.random():.7g}, expected {rng.random():.7g}; 9 of 771 wrong"
        wrong = {"reason": Reason.VALUES, "tensor": "output", "expected": rng.random(), "actual": rng.random()}
        return Result(case, "", outcome, detail, float(f"{allowance * 40:.2g}"), allowance, **wrong)
    detail = f"RuntimeError: no {dtype} kernel for {op}"
    frames = [f'  File "<packages>/{stack.framework}/{op}.py", line {fate.randrange(999)}, in call' for _ in range(12)]
    return Result(case, "", outcome, detail, log="\n".join([*frames, f"at {rng.getrandbits(48):#x}", detail]))


class _Nightly:
    """Packs only what changed, and with xz's fastest preset: its files are a little larger than real ones."""

    def __init__(self, results: Path, stack: Stack) -> None:
        self.stack, self.folder, self.rng = stack, results / stack.id, random.Random(stack.id)
        suite, self.card = shipped_suite(), "" if stack.device == "cpu" else "3f9a1c"
        bound = suite.bound(stack)
        self.today = {case: bound.get(case, "2" * 8) for case in suite.cases}
        self.known = {
            case: Result(case, "", Outcome.NOT_RUN, "no binding", reason=Reason.NO_BINDING)
            for case in suite.ids - bound.keys()
        }
        self.packed: dict[str, bytes] = {}
        self.folder.mkdir(parents=True)

    def adopt(self, months_ago: int) -> None:
        suite = _suite_of(months_ago, self.today)
        self.known.update({case: _made_up(case, self.stack) for case in suite.keys() - self.known.keys()})
        self.rows = [self.known[case]._replace(fingerprint=suite[case], card=self.card) for case in sorted(suite)]
        columns = {name: json.dumps(column, separators=("\0", ":")) for name, column in columns_of(self.rows).items()}
        self.texts = {name: text[1:-1].split("\0") for name, text in columns.items()}
        self.counts = Counter(row.outcome.value for row in self.rows)
        self.coverage = runfile.coverage(self.rows)
        inexact = [n for n, row in enumerate(self.rows) if row.outcome is Outcome.PASS and row.error]
        self.flaky, *self.noisy = self.rng.sample(inexact, len(self.rows) // 50)
        self.packed.clear()

    def put(self, name: str, number: int, value: object) -> None:
        if self.texts[name][number] != (text := json.dumps(value)):
            self.texts[name][number] = text
            self.packed.pop(name, None)

    def night(self, started: str, may_be_lost: bool) -> Path:
        stem, runner = f"{runfile.stamp_of(started)}-0000", self.stack.family.lower()
        if may_be_lost and self.rng.random() < 0.01:
            header = Header(self.stack, runner, started, started, setup_error="the driver did not answer")
            return runfile.write_run(Run(header, []), self.folder / stem)
        flakes = may_be_lost and self.stack.device != "cpu" and self.rng.random() < 0.1
        self.put("outcome", self.flaky, "flaky" if flakes else "pass")
        self.put("failure", self.flaky, "timeout" if flakes else "")
        self.put("detail", self.flaky, "timeout, then pass: no answer in 300 s" if flakes else "")
        for number in self.noisy if self.stack.device != "cpu" else ():
            row, factor = self.rows[number], self.rng.uniform(0.8, 1.25)
            self.put("error", number, float(f"{(row.error or 0) * factor * self.rng.uniform(0.7, 1.4):.2g}"))
            self.put("allowance", number, float(f"{(row.allowance or 0) * factor:.2g}"))
        for name in self.texts.keys() - self.packed.keys():
            self.packed[name] = lzma.compress(f'{{"{name}":[{",".join(self.texts[name])}]}}\n'.encode(), preset=0)
        counts = self.counts + Counter(flaky=int(flakes)) - Counter({"pass": int(flakes)})
        cards = list(filter(None, [self.card]))
        head = header_line(Header(self.stack, runner, started, started, True, dict(counts), cards=cards))
        path = self.folder / f"{stem}-{self.coverage}.run"
        path.write_bytes(head + b"".join(map(self.packed.__getitem__, self.texts)))
        return path
