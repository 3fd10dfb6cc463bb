"""Pushing the outbox. Each commit is built on the branch's tip and only adds files, so there is nothing to merge."""

import contextlib
import os
import random
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from opfarm.farm.night.job_report import RUN_PATH
from opfarm.farm.night.settings import RESULTS
from opfarm.farm.night.transfer import as_delivered, contents
from opfarm.runs.privacy import Scrubber
from opfarm.runs.runfile import DamagedRun

TOKEN = "OPFARM_GIT_TOKEN"

_TRIES = 3  # in a row on one tip; a push that lost to another runner's does not count
_MOST_TRIES = 200
_PAUSE_SECONDS = 1.0  # at most, and random, which spreads the runners out
_GIT_SECONDS = 600
_TIP = "refs/opfarm/tip"
_HELPER = f'!f() {{ echo username=x-access-token; echo "password=${TOKEN}"; }}; f'
_AUTHOR = {
    f"GIT_{role}_{key}": value
    for role in ("AUTHOR", "COMMITTER")
    for key, value in (("NAME", "opfarm"), ("EMAIL", "opfarm@localhost"))
}


class NotSent(Exception):
    """What was not sent is still in the outbox."""


def send(outbox: Path, branch: str, checkout: Path = Path()) -> int:
    """How many files were new to the repository. The checkout lends its remote, and its files stay as they are."""
    if not (names := contents(outbox)):
        return 0
    with tempfile.TemporaryDirectory() as scratch:
        git, tips = _Git(checkout, Path(scratch, "index")), [""]
        blobs, refused = _stored(git, outbox, names)
        while True:
            tip = tips[-1]
            try:
                git("fetch", "--quiet", "--no-tags", "origin", f"+refs/heads/{branch}:{_TIP}")
                tip = git("rev-parse", _TIP)
                present = _push(git, tip, branch, blobs)
                break
            except NotSent:
                tips.append(tip)
                if tips[1:].count(tip) >= _TRIES or len(tips) > _MOST_TRIES:
                    raise
                time.sleep(random.uniform(0, _PAUSE_SECONDS))
    for name, blob in blobs.items():
        if RUN_PATH.fullmatch(name) and present.get(name, blob) != blob:
            refused[name] = "the repository has another file of that name"
    for name in set(names) - refused.keys():
        (outbox / name).unlink()
    if refused:
        raise NotSent("\n".join(f"{name}: {cause}" for name, cause in refused.items()))
    return len(blobs.keys() - present.keys())


@contextlib.contextmanager
def with_sent(results: Path, checkout: Path = Path()) -> Iterator[Path]:
    """`results` as it will be after a pull. `send` leaves the checkout's files alone, so they may lack what it sent."""
    with tempfile.TemporaryDirectory() as scratch:
        try:
            git = _Git(checkout, Path(scratch, "index"))
            options = "--name-only", "--no-renames", "--diff-filter=A", "--relative", f"HEAD...{_TIP}"
            added = git("diff", *options, "--", str(RESULTS)).splitlines() if results == RESULTS else []
        except NotSent:  # no repository, or nothing was ever sent from it
            added = []
        if not (added := [name for name in added if not (checkout / name).exists()]):
            yield results
            return
        git("read-tree", _TIP)
        git("checkout-index", f"--prefix={scratch}/", "--stdin", data="\n".join(added).encode())
        whole = Path(scratch, git.prefix, RESULTS)
        if results.is_dir():
            shutil.copytree(results.absolute(), whole, copy_function=os.symlink, dirs_exist_ok=True)
        yield whole


def _stored(git: "_Git", outbox: Path, names: list[str]) -> tuple[dict[str, str], dict[str, str]]:
    """By name, the blob of each file, and why others have none."""
    blobs, refused = {}, {}
    for name in names:
        try:
            blobs[name] = git("hash-object", "-w", "--stdin", data=as_delivered(outbox, name))
        except DamagedRun as error:
            refused[name] = error.cause
    return blobs, refused


def _push(git: "_Git", tip: str, branch: str, blobs: dict[str, str]) -> dict[str, str]:
    """Add the files that the tip lacks, and return the blobs of those that it had."""
    listing = (line.partition("\t") for line in git("ls-tree", "-r", tip, f"{RESULTS}/").splitlines())
    present = {path.removeprefix(f"{RESULTS}/"): entry.split()[2] for entry, _, path in listing}
    if new := [f"100644 {blob}\t{git.prefix}{RESULTS}/{name}\n" for name, blob in blobs.items() if name not in present]:
        git("read-tree", tip)
        git("update-index", "--add", "--index-info", data="".join(new).encode())
        commit = git("commit-tree", git("write-tree"), "-p", tip, "-m", "Add nightly runs [skip ci]")
        git("push", "--quiet", "origin", f"{commit}:refs/heads/{branch}")
        git("update-ref", _TIP, commit)
    return present


class _Git:
    def __init__(self, checkout: Path, index: Path) -> None:
        self._checkout = checkout
        self._environ = {**os.environ, **_AUTHOR, "GIT_INDEX_FILE": str(index), "GIT_TERMINAL_PROMPT": "0"}
        helpers = ["-c", "credential.helper=", "-c", f"credential.helper={_HELPER}"]  # none that would store it
        self._command = ["git", *(helpers if os.environ.get(TOKEN) else [])]
        self.prefix = self("rev-parse", "--show-prefix")

    def __call__(self, *arguments: str, data: bytes = b"") -> str:
        command = [*self._command, *arguments]
        try:
            done = subprocess.run(
                command, cwd=self._checkout, env=self._environ, input=data, capture_output=True, timeout=_GIT_SECONDS
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise NotSent(f"git {arguments[0]} failed: {error}") from error
        if done.returncode:
            said = Scrubber()(done.stderr.decode(errors="replace").strip())
            raise NotSent(f"git {arguments[0]} failed: {said}")
        return done.stdout.decode(errors="replace").strip()
