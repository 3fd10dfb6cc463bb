"""`opfarm publish`: the files that it writes, and those that it leaves alone."""

import csv
import json
import random
import re
import shutil
import threading
from collections.abc import Iterator
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from xml.etree import ElementTree

import pytest
from made_site import BROKEN, CARD, NEW, OLD, WRONG, make_results, store

from opfarm.commands import main
from opfarm.errors import UsageError
from opfarm.outcome import Outcome
from opfarm.reports.check import rule
from opfarm.reports.check.report import SENTENCES
from opfarm.reports.site.builder import ASSETS
from opfarm.reports.site.content import STATES
from opfarm.reports.site.folder import MANIFEST, replace_site
from opfarm.reports.site.history import history_of
from opfarm.runs.listing import Listing
from opfarm.runs.run import Result


@pytest.fixture(scope="module")
def farm(tmp_path_factory: pytest.TempPathFactory) -> Path:
    root = tmp_path_factory.mktemp("farm")
    assert main(["publish", f"--results={make_results(root / 'results')}", f"--out={root / 'site'}"]) == 0
    return root


@pytest.fixture
def url(farm: Path) -> Iterator[str]:
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=farm)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}/site"
        server.shutdown()


def test_check_reads_a_site_as_it_reads_the_folder(farm: Path, url: str, capsys: pytest.CaptureFixture[str]) -> None:
    answers = []
    for source in farm / "results", url, f"{url}/index.html#/matrix", (farm / "site").as_uri():
        assert main(["check", "torch==2.1.2", "torch==2.13.0", "--op=silu", "--json", f"--results={source}"]) == 1
        answers.append(capsys.readouterr().out)
    assert len(set(answers)) == 1
    assert main(["check", "torch==2.1.2", "torch==2.13.0", f"--results={url}/nowhere"]) == 2
    assert "nowhere/api/index.json" in capsys.readouterr().err


@pytest.mark.parametrize("file", ["index.json", "suite.json", f"stacks/{NEW.id}.json"])
def test_a_damaged_site_is_refused(file: str, farm: Path, tmp_path: Path, capsys: pytest.CaptureFixture[str]) -> None:
    shutil.copytree(farm / "site" / "api", tmp_path / "api")
    (tmp_path / "api" / file).write_text("[1]")
    assert main(["check", OLD.id, NEW.id, f"--results={tmp_path.as_uri()}"]) == 2
    assert f"{file} is not what" in capsys.readouterr().err


def test_text_stays_text(farm: Path) -> None:
    with (farm / "site" / "matrix.csv").open(newline="") as file:
        row = next(row for row in csv.DictReader(file) if row["outcome"] == "fail")
    assert (row["case"], row["detail"][:5]) == (WRONG, "'=1+1")
    summary = (farm / "site" / "summary.md").read_text()
    assert not set("<[") & set(summary)
    assert "regressions 1" in summary and "Left out: " in summary
    assert "2.1.0<i>" in ElementTree.parse(farm / "site" / "badges" / f"{BROKEN.id}.svg").getroot()[0].text  # type: ignore[operator]


def test_no_badge_flatters(farm: Path) -> None:
    for name, words in (CARD.id, "partial"), (BROKEN.id, "setup-error"), ("torch2.13.0-cpu", "1 failing"):
        assert words in (farm / "site" / "badges" / f"{name}.svg").read_text()
    assert "never run" in (farm / "site" / "badges" / "torch2.13.0-cuda.svg").read_text()


def test_every_word_has_its_translation() -> None:
    words = (ASSETS / "words.js").read_text()
    scripts = "".join(path.read_text() for path in ASSETS.glob("*.js"))
    remarks = [kind for kind in SENTENCES if f'"{kind}"' in Path(rule.__file__).read_text()]
    for key in {*re.findall(r'\bt\("([\w-]+)"', scripts), *STATES, *remarks}:
        assert re.search(rf'^  "?{key}"?: .*[\u4e00-\u9fff]', words, re.M), key


@pytest.mark.parametrize("seed", range(4))
def test_history_equals_reading_every_row(seed: int, tmp_path: Path) -> None:
    rng, expected = random.Random(seed), dict[str, list[Outcome]]()
    for day in range(1, 13):
        cases = [f"own/{name}/float32/forward" for name in rng.choice(["abc", "abc", "b"])]
        rows = [Result(case, "f", rng.choice([Outcome.PASS, Outcome.PASS, Outcome.FAIL])) for case in cases]
        store(tmp_path, OLD, rows, day)
        for row in rows:
            if expected.setdefault(row.case, [])[-1:] != [row.outcome]:
                expected[row.case].append(row.outcome)
    points = history_of(Listing(tmp_path).runs).points
    assert {case: [point.outcome for point in found] for case, found in points.items()} == expected


def contents(folder: Path) -> dict[str, str]:
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != MANIFEST)
    return {str(path.relative_to(folder)): path.read_text() for path in files}


def test_only_its_own_files_are_replaced(tmp_path: Path) -> None:
    replace_site(tmp_path, [("one/a", "1"), ("gone/b", "1"), ("index.html", "1")])
    (tmp_path / "one" / "mine").write_text("mine")
    replace_site(tmp_path, [("two/a", "2"), ("index.html", "2")])
    assert contents(tmp_path) == {"one/mine": "mine", "two/a": "2", "index.html": "2"}
    assert not (tmp_path / "gone").exists()
    with pytest.raises(UsageError, match="mine is in the way"):
        replace_site(tmp_path, [("index.html", "3"), ("one/mine", "3")])
    assert contents(tmp_path) == {"one/mine": "mine", "two/a": "2", "index.html": "2"}


def test_a_failed_build_leaves_the_old_site(tmp_path: Path) -> None:
    def failing() -> Iterator[tuple[str, str]]:
        yield "index.html", "2"
        raise OSError("disk full")

    replace_site(tmp_path, [("index.html", "1")])
    with pytest.raises(UsageError, match="disk full"):
        replace_site(tmp_path, failing())
    assert contents(tmp_path) == {"index.html": "1"}


def test_a_manifest_reaches_nothing_outside(tmp_path: Path) -> None:
    (tmp_path / "kept").write_text("mine")
    out = tmp_path / "site"
    out.mkdir()
    (out / "link").symlink_to(tmp_path)
    (out / MANIFEST).write_text(json.dumps({"files": ["../kept", "link/kept", str(tmp_path / "kept")]}))
    replace_site(out, [("index.html", "1")])
    assert (tmp_path / "kept").exists()
