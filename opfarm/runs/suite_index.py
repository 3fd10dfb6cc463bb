"""What the suite holds today, for commands that have no time to import it."""

import contextlib
import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cache, cached_property
from itertools import compress
from pathlib import Path

import msgspec

from opfarm.cache import cache_dir
from opfarm.case_id import CaseId, read_id
from opfarm.cases.catalogue import SUITE, Catalogue
from opfarm.eviction import trim_files
from opfarm.stacks.interpreter import FRAMEWORKS
from opfarm.stacks.stack import Stack

MOST_COPIES = 4  # in the cache, for the versions of opfarm that share it

_ENGINE = Path(__file__).parent.parent


@dataclass(frozen=True)
class SuiteIndex:
    """The lists of numbers point into `cases`."""

    cases: list[CaseId]
    tiers: dict[str, list[int]]  # each includes the tiers before it
    workloads: dict[str, list[int]]
    uncovered: dict[str, list[str]]  # by workload, the ops that the suite lacks
    fingerprints: dict[str, dict[str, list[str | None]]]  # by framework and bound module; None without a binding
    demotion: str = ""  # ends each of them on a stack that runs float32 as float16

    @cached_property
    def ids(self) -> frozenset[CaseId]:
        return frozenset(self.cases)

    @cached_property
    def default(self) -> dict[CaseId, int]:
        """The default tier's cases, and their numbers."""
        return {self.cases[number]: number for number in self.tiers["default"]}

    @cached_property
    def ops(self) -> frozenset[str]:
        return frozenset(case.op for case in self.cases)

    @cached_property
    def portable_ops(self) -> frozenset[str]:
        """Those that a framework has by itself. No model uses a plugin's op where that plugin is absent."""
        cases = (case for name, modules in self.fingerprints.items() for case in compress(self.cases, modules[name]))
        return frozenset(case.op for case in cases)

    def is_dropped(self, case: CaseId) -> bool:
        """Whether it has left the suite. An op that the suite does not know may be a user's own, and never has."""
        return case not in self.ids and case.op in self.ops

    def bound(self, stack: Stack) -> Mapping[CaseId, str]:
        """Today's fingerprint of each case that has a binding for this stack."""
        by_module = self.fingerprints.get(stack.framework, {})
        modules = [module for module in by_module if module == stack.framework or module in stack.versions]
        mark = self.demotion * stack.is_demoted
        if (key := (stack.framework, mark, *modules)) not in self._bound:
            pairs = (pair for module in reversed(modules) for pair in zip(self.cases, by_module[module], strict=True))
            self._bound[key] = {case: fingerprint + mark for case, fingerprint in pairs if fingerprint}
        return self._bound[key]

    @cached_property
    def _bound(self) -> dict[tuple[str, ...], dict[CaseId, str]]:
        return {}

    def with_workload(self, file: str) -> "SuiteIndex":
        """With a workload that has the file's name. As in a run, one of the suite's own comes first."""
        from opfarm.cases.workload import select_from_file

        if file.lower() in self.workloads:
            numbers, uncovered = self.workloads[file.lower()], self.uncovered[file.lower()]
        else:
            numbers, uncovered = select_from_file(Path(file).expanduser(), self.default)
        return replace(self, workloads=self.workloads | {file: numbers}, uncovered=self.uncovered | {file: uncovered})

    @classmethod
    def of(cls, fields: object) -> "SuiteIndex":
        return msgspec.convert(fields, cls, dec_hook=lambda _, text: read_id(text))

    def as_json(self) -> str:
        return json.dumps({each.name: getattr(self, each.name) for each in fields(self)}, separators=(",", ":"))


@cache
def shipped_suite() -> SuiteIndex:
    """Cached on disk under a digest of every source, and sealed, so a stale or damaged copy is made again."""
    digest = hashlib.sha256()
    for folder in (SUITE, _ENGINE):
        for source in sorted(folder.rglob("[!.]*.py")):
            digest.update(b"\0".join([source.name.encode(), source.read_bytes(), b""]))
    path = cache_dir() / f"suite-{digest.hexdigest()[:16]}"
    with contextlib.suppress(OSError):
        seal, _, text = path.read_bytes().partition(b"\n")
        if seal == _seal(digest.digest(), text):
            return SuiteIndex.of(json.loads(text))
    suite = index_suite()
    text = suite.as_json().encode()
    with contextlib.suppress(OSError):  # a read-only home only costs time
        _store(path, _seal(digest.digest(), text) + b"\n" + text)
    return suite


def _seal(digest: bytes, text: bytes) -> bytes:
    return hashlib.sha256(digest + text).hexdigest().encode()


def _store(path: Path, data: bytes) -> None:
    """The oldest copies go first, and with them the drafts of processes that were killed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    trim_files(path.parent.glob("suite-*"), 1 << 30, MOST_COPIES - 1)
    draft = path.with_suffix(f".{os.getpid()}")
    draft.write_bytes(data)
    draft.replace(path)


def index_suite(own_folders: Iterable[Path] = ()) -> SuiteIndex:
    from opfarm.cases.fingerprint.digests import demotion_mark, fingerprint
    from opfarm.cases.selection import Selection
    from opfarm.suite.op import TIERS

    catalogue = Catalogue(own_folders)
    cases = sorted(Selection(tier=TIERS[-1]).of(catalogue), key=lambda case: case.id)
    ops = catalogue.ops.values()
    ranks = [TIERS.index(case.tier) for case in cases]
    workloads = sorted({name for op in ops for sample in op.samples for name in sample.workloads})
    plugins = sorted({module for op in ops for module in op.bindings} - set(FRAMEWORKS))

    def fingerprints(framework: str, module: str) -> list[str | None]:
        return [fingerprint(case, module) if case.binding(framework, [module]) == module else None for case in cases]

    return SuiteIndex(
        [case.id for case in cases],
        {tier: [n for n, rank in enumerate(ranks) if rank <= most] for most, tier in enumerate(TIERS)},
        {name: [n for n, case in enumerate(cases) if name in case.sample.workloads] for name in workloads},
        {name: [] for name in workloads},
        {name: {module: fingerprints(name, module) for module in (name, *plugins)} for name in FRAMEWORKS},
        demotion_mark(),
    )
