"""`pytest --baseline` goes red only on a change, and stays red until that is accepted."""

import importlib.util
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

OPS = """
import os
from opfarm.suite import Sample, normal, op

@op(samples=[Sample(name, x=normal(3), name_=name) for name in {samples!r}], dtypes=["float32"], modes=["forward"])
def twice(x, name_):
    return 2 * x

twice.bind(torch=lambda torch, x, name: x * (3 if name in open({wrong!r}).read() else 2))
"""


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs PyTorch")
def test_a_job_over_time(tmp_path: Path) -> None:
    def job(samples: str, wrong: str, *options: str) -> tuple[int, dict[str, str]]:
        (tmp_path / "wrong").write_text(wrong)
        (tmp_path / "own" / "own.py").write_text(OPS.format(samples=samples, wrong=str(tmp_path / "wrong")))
        command = [sys.executable, "-B", "-m", "pytest", "-p", "opfarm.session.plugin", "--ops=own", "own", *options]
        command += ["--framework=torch", "--results=results", "--junitxml=out.xml"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        print(done.stdout, done.stderr)
        cases = ElementTree.parse(tmp_path / "out.xml").iter("testcase")
        return done.returncode, {case.attrib["name"].split("/")[1]: part.tag for case in cases for part in case}

    (tmp_path / "own").mkdir()
    assert job("abcd", "a") == (1, {"a": "failure"})
    assert job("abcd", "a", "--baseline", "-x", "-n1") == (0, {"a": "skipped"})
    for _ in range(2):
        assert job("abc", "ab", "--baseline") == (1, {"a": "skipped", "b": "failure", "d": "failure"})
    max(tmp_path.glob("results/*/*.unaccepted")).unlink()
    assert job("abc", "ab", "--baseline") == (0, {"a": "skipped", "b": "skipped"})
    assert job("abc", "abc", "--baseline")[1]["c"] == "failure"
    assert job("abc", "ab", "--baseline") == (
        1,
        {"a": "skipped", "b": "skipped", "c": "failure"},
    )  # a retry hides nothing
