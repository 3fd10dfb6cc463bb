"""No badge, summary or table says more than the evidence does, and none repeats what an old run let through."""

import csv
import json
import re

import pytest
from made_site import shipped, stack, store

from opfarm.commands import main
from opfarm.outcome import Outcome
from opfarm.reports.site import badges
from opfarm.runs.suite_index import shipped_suite

NPU = {"framework": "torch", "versions": ["2.1.0"], "device": "npu"}
ENTRIES = [
    {**NPU, "label": "jit"},
    {**NPU, "label": "nojit", "settings": {"jit_compile": "off"}},
    {**NPU, "label": "mindie", "launcher": "docker exec -i mindie"},
    {"framework": "torch", "versions": [f"{n}.0" for n in range(3, 10)], "device": "cpu"},
    {"framework": "torch", "versions": ["3.0"], "device": "cpu", "label": "other", "activate": ["env.sh"]},
    {"framework": "torch", "versions": ["3.0"], "device": "cpu", "label": "twin", "activate": ["twin.sh"]},
]
JIT, NOJIT = (stack("2.1.0", device="npu", settings={"jit_compile": on}) for on in (True, False))
WRONG, SECRET = {"silu/": {"outcome": Outcome.FAIL}}, "opensesame"
COLOURS = {badges.RED: "red", badges.AMBER: "amber", badges.GREEN: "green", badges.GREY: "grey"}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    root = tmp_path_factory.mktemp("farm")
    results, suite = root / "results", shipped_suite()

    def run(of, changed=None, day=1, **header):
        of = stack(of) if isinstance(of, str) else of
        return store(
            results, of, [r for r in shipped(of, ["abs", "silu"], changed) if r.case in suite.default], day, **header
        )

    run(JIT, WRONG, entries=["torch2.1.0-npu-jit"])
    run(NOJIT, day=2)
    run("3.0", entries=["torch3.0-cpu"])
    run("3.0", WRONG, entries=["torch3.0-cpu-twin"], runner="twin")
    run("4.0"), run("4.0", WRONG, 2).write_text("cut")
    run("5.0", {"silu/": {"outcome": Outcome.NOT_RUN, "reason": "too-coarse"}})
    run("6.0", {"": {"fingerprint": "older"}})
    run(stack("7.0", driver="1"), WRONG, entries=["torch7.0-cpu"])
    run(stack("7.0", driver="2"), day=2, entries=["torch7.0-cpu"], runner="other")
    store(
        results, stack("7.0", chip=""), day=3, entries=["torch7.0-cpu"], setup_error="no script", setup_fault="machine"
    )
    told = {"detail": "no /data/wang/project", "log": f"+ export KEY={SECRET}\n    return x * {SECRET}"}
    run(stack("8.0", cc_flags="-I/data/wang/include"), {"silu/": {"outcome": Outcome.ERROR, **told}})
    store(
        results,
        stack("9.0"),
        setup_fault="machine",
        setup_error=f"sourcing /data/wang/env.sh failed: `{SECRET}': no",
        setup_log=f"Error: {SECRET}",
    )
    (root / "matrix.yaml").write_text(json.dumps({"stacks": ENTRIES}))
    with pytest.MonkeyPatch.context() as patch:  # a default tier of two ops
        numbers = [number for case, number in suite.default.items() if case.startswith(("abs/", "silu/"))]
        patch.setitem(suite.tiers, "default", numbers)
        patch.chdir(root)
        assert main(["publish"]) == 0
    return root / "site"


@pytest.mark.parametrize(
    ("name", "colour", "words"),
    [
        ("torch2.1.0-npu-jit", "amber", "failing"),
        ("torch2.1.0-npu-nojit", "green", "pass"),
        ("torch2.1.0-npu-mindie", "grey", "never run"),
        ("torch3.0-cpu", "green", "pass"),
        ("torch3.0-cpu-other", "grey", "never run"),
        ("torch3.0-cpu-twin", "amber", "failing"),
        ("torch4.0-cpu", "grey", "a damaged run"),
        ("torch5.0-cpu", "grey", "partial"),
        ("torch6.0-cpu", "grey", "partial, 0 pass"),
        ("torch7.0-cpu", "amber", "failing"),
    ],
)
def test_a_badge_by_name(site, name, colour, words):
    badge = (site / "badges" / f"{name}.svg").read_text()
    assert ([COLOURS[each] for each in re.findall(r"#\w{6}", badge) if each in COLOURS], words in badge) == (
        [colour],
        True,
    )


def test_an_outdated_result_is_no_pass(site, capsys):
    with (site / "matrix.csv").open(newline="") as file:
        assert {row["outcome"] for row in csv.DictReader(file) if row["framework_version"] == "6.0"} == {"outdated"}
    assert re.search(r"torch 6.0 cpu .* partial, 0 pass, \d+ outdated", (site / "summary.md").read_text())
    main(["show", "--json", f"--results={site.parent / 'results'}"])
    rows = map(json.loads, capsys.readouterr().out.splitlines())
    assert {row["outcome"] for row in rows if row["framework_version"] == "6.0"} == {"outdated"}
    main(["show", f"--results={site.parent / 'results'}"])
    assert re.search(r"^silu .* outdated ", capsys.readouterr().out, re.M)


def test_what_an_old_run_let_through_is_not_published(site):
    texts = {path.name: path.read_text() for path in site.rglob("*") if path.is_file()}
    assert [name for name, text in texts.items() if SECRET in text or "wang" in text] == []
    assert "env.sh failed" in texts["summary.md"]


def test_nor_put_into_a_summary(site, capsys):
    for target, status in ("torch==8.0", 1), ("torch==9.0", 3):
        assert main(["check", "torch==4.0", target, "--markdown", f"--results={site.parent / 'results'}"]) == status
    assert not re.search(f"{SECRET}|wang", capsys.readouterr().out)
