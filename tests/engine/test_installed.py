"""opfarm as others install it. Building it fetches the build back end."""

import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest
from farm import ROOT

pytestmark = pytest.mark.slow
PIP = (sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check")


def wheel(folder):
    subprocess.run([*PIP, "wheel", "--no-deps", f"--wheel-dir={folder}", ROOT], check=True)
    (built,) = folder.glob("*.whl")
    with zipfile.ZipFile(built) as archive:
        assert {name.partition("/")[0] for name in archive.namelist() if ".dist-info/" not in name} == {"opfarm"}
    return built


def git_url(folder):
    if not (ROOT / ".git").exists():
        pytest.skip("this is no git checkout")
    return f"git+{ROOT.as_uri()}"


def install(source, folder):
    venv.create(folder / "venv", symlinks=True)
    python = folder / "venv/bin/python"
    subprocess.run([*PIP, f"--python={python}", "install", "--no-deps", source], check=True)
    # The dependencies are borrowed. The checkout stays out of sight: the borrowed folder's .pth files are not read.
    (packages,) = folder.glob("venv/lib/*/site-packages")
    Path(packages, "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return python


@pytest.mark.parametrize("source", [wheel, git_url])
def test_it_runs_from_another_folder(new_farm, tmp_path, source):
    python = install(source(tmp_path), tmp_path)
    farm = new_farm()
    command = [python.with_name("opfarm"), "run", "--framework=torch", "--op=silu", "--tier=quick"]
    finished = farm.finish(farm.start(command, farm.folder))
    assert (finished.status, set(finished.header.counts)) == (0, {"pass"})


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """After the README's `pip install .`, which brings no test tools."""
    folder = tmp_path_factory.mktemp("user")
    files = shutil.ignore_patterns(".*", "__pycache__")
    shutil.copytree(ROOT, folder / "clone", ignore=files)
    shutil.rmtree(folder / "clone/site", ignore_errors=True)  # What ./quickstart published here.
    venv.create(folder / "venv", symlinks=True)
    subprocess.run([*PIP, f"--python={folder}/venv/bin/python", "install", "."], cwd=folder / "clone", check=True)
    return folder / "clone"


def readme_lines():
    block = re.search(r"## Use it.*?```sh\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.S)[1]
    return {" ".join(words[:2]): words for words in (shlex.split(line, comments=True) for line in block.splitlines())}


@pytest.mark.parametrize(
    "python", [["--python", sys.executable], [f"--python={sys.executable}"]], ids=["apart", "joined"]
)
def test_the_readmes_pytest_line(new_farm, clone, python):
    assert readme_lines()["pytest -m"] == ["pytest", "-m", "npu", "--python", "/opt/venv/bin/python"]
    farm = new_farm()
    narrowed = "--framework", "torch", "--op", "silu", "--tier", "quick", "--results", str(farm.results)
    finished = farm.finish(farm.start([clone.parent / "venv/bin/pytest", "-m", "cpu", *python, *narrowed], clone))
    assert (finished.status, finished.header.counts) == (0, {"pass": 4})


@pytest.mark.parametrize(("line", "status"), [("probe", 0), ("triage", 0), ("publish", 0), ("run", 2)])
def test_the_readmes_other_lines(new_farm, clone, line, status):
    """There is no NPU here. `check --run` would install two releases."""
    farm = new_farm()
    (clone / "error.log").write_text("RuntimeError: CUDA out of memory")
    command = [clone.parent / "venv/bin/opfarm", *readme_lines()[f"opfarm {line}"][1:]]
    assert farm.finish(farm.start(command, clone)).status == status


OTHER_CONFTEST = """
def pytest_addoption(parser):
    for name in ("--runner", "--framework", "--python", "--results"):
        parser.addoption(name)
    parser.addoption("--baseline", action="store_true")
"""


def test_another_projects_options_stay_its_own(clone, tmp_path):
    (tmp_path / "conftest.py").write_text(OTHER_CONFTEST)
    (tmp_path / "test_it.py").write_text("def test_it(pytestconfig): assert pytestconfig.option.runner == 'mine'")
    command = [clone.parent / "venv/bin/pytest", "--runner", "mine", "--python=3", "--baseline", "test_it.py"]
    assert subprocess.run(command, cwd=tmp_path).returncode == 0
