"""The cached suite says what the real one says."""

import os
from pathlib import Path

import pytest
from made_runs import stack

from opfarm.cases.catalogue import Catalogue
from opfarm.cases.fingerprint.digests import fingerprint
from opfarm.cases.selection import Selection
from opfarm.cases.workload import Call, load_workload, workload_text
from opfarm.runs import suite_index
from opfarm.runs.scope import scope_of
from opfarm.stacks.stack import Stack


@pytest.mark.parametrize("of", [stack("1", "jittor"), stack("2"), stack("2", device="npu", torch_npu="2")])
def test_fingerprints_are_those_that_a_run_records(of: Stack) -> None:
    modules = {case: case.binding(of.framework, of.versions) for case in Selection(tier="large").of(Catalogue())}
    assert suite_index.shipped_suite().bound(of) == {
        c.id: fingerprint(c, module) for c, module in modules.items() if module
    }


def test_tiers_and_workloads_are_those_that_a_run_takes(tmp_path: Path) -> None:
    file, catalogue = tmp_path / "Model.json", Catalogue()
    calls = [Call("matmul", "float16", "forward"), Call("silu", "int8", "forward"), Call("own", "float32", "backward")]
    file.write_text(workload_text(calls, ["aten.rare"]))
    indexed = suite_index.shipped_suite().with_workload(str(file))
    for tier in indexed.tiers:
        assert scope_of(indexed, tier=tier).cases == sorted(case.id for case in Selection(tier=tier).of(catalogue))
    for name in indexed.workloads:
        workload, scope = load_workload(name, catalogue), scope_of(indexed, name)
        assert (scope.cases, scope.uncovered) == (sorted(case.id for case in workload.cases), workload.uncovered)
    assert indexed.uncovered[str(file)] == ["aten.rare", "own (float32, backward)", "silu (int8, forward)"]


def test_the_cache_keeps_only_its_newest_copies(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(suite_index, "index_suite", lambda: suite_index.SuiteIndex([], {}, {}, {}, {}))
    (folder := tmp_path / "opfarm").mkdir()
    for age, name in enumerate(["suite-a", "suite-b", "suite-c", "suite-d", "suite-d.4711", "other"]):
        (folder / name).touch()
        os.utime(folder / name, (100 - age, 100 - age))
    suite_index.shipped_suite.__wrapped__()
    assert len(list(folder.glob("suite-*"))) == suite_index.MOST_COPIES
    assert all((folder / name).exists() for name in ("suite-a", "suite-b", "suite-c", "other"))


def test_the_cache_heals_and_follows_its_sources(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    made: list[suite_index.SuiteIndex] = []

    def index() -> suite_index.SuiteIndex:
        made.append(suite_index.SuiteIndex([f"op/{len(made)}/float32/forward"], {}, {}, {}, {}))
        return made[-1]

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(suite_index, "index_suite", index)
    monkeypatch.setattr(suite_index, "SUITE", tmp_path)
    load = suite_index.shipped_suite.__wrapped__
    assert load() == load() == made[0]
    cached = next(tmp_path.glob("opfarm/suite-*"))
    cached.write_bytes(cached.read_bytes().replace(b"op/0", b"op/9"))
    assert load() == load() == made[1]
    (tmp_path / "new.py").write_text("")
    assert load() == made[2]
    monkeypatch.setattr(suite_index, "_ENGINE", tmp_path / "another-engine")
    assert load() == made[3]
