"""A full disk under the results, the cache or TMPDIR, and a read-only home. The mounts are in a private namespace."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
from argparse import Namespace
from collections.abc import Iterator, Mapping
from pathlib import Path

from harness import Place, Run, differences, during, eventually, evidence, strain

BLOCK = os.sysconf("SC_PAGE_SIZE")
UNSHARE = ("unshare", "--map-root-user", "--mount", "--propagation=private")
MOMENTS = (("at the start", 0), ("mid-run", 0), ("mid-run", 1), ("mid-run", 12))  # and how many blocks are left free


def trial(folder: Path, options: Namespace) -> Iterator[str]:
    if not can_mount():
        yield "nothing was tried: this machine allows no private mount namespace"
        return
    for framework in options.frameworks:
        inner = subprocess.run([*UNSHARE, sys.executable, __file__, folder, options.cache, framework], stdout=-1)
        yield from map(json.loads, inner.stdout.splitlines())
        if inner.returncode:
            yield f"{framework}: the trial ended with status {inner.returncode}"


def can_mount() -> bool:
    return bool(shutil.which("unshare")) and subprocess.run([*UNSHARE, "true"], capture_output=True).returncode == 0


@contextlib.contextmanager
def small_disk(folder: Path, flags: str = "rw") -> Iterator[None]:
    """A tmpfs over the folder, with a copy of what it holds: Jittor builds again if its cache moves."""
    folder.mkdir(parents=True, exist_ok=True)
    size = sum(path.lstat().st_size + BLOCK for path in folder.rglob("*")) + (192 << 20)
    beneath = os.open(folder, os.O_RDONLY)
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size},{flags}", "tmpfs", folder], check=True)
    try:
        if flags == "rw":
            subprocess.run(["cp", "-a", f"/proc/self/fd/{beneath}/.", folder], pass_fds=[beneath], check=True)
        yield
    finally:
        os.close(beneath)
        subprocess.run(["umount", "--lazy", folder], check=True)


@contextlib.contextmanager
def filled(folder: Path, blocks_left: int) -> Iterator[None]:
    with (folder / "ballast").open("wb", buffering=0) as ballast:
        with contextlib.suppress(OSError):
            while True:
                ballast.write(bytes(1 << 20))
        ballast.truncate(ballast.tell() - blocks_left * BLOCK)
    yield
    (folder / "ballast").unlink()


def full_disk(place: Place, disk: Path, framework: str, moment: str, blocks_left: int) -> Iterator[str]:
    selection, clean = strain(framework)
    if disk == place.results:  # a journal grows by whole blocks
        selection.append("--op=wear")
        place.environ["CASES"] = "100"
        more = {f"wear/{n}/float32/{mode}": "pass" for n in range(50) for mode in ("forward", "backward")}
        selection, clean = [*selection, *(f"--case={case}" for case in more)], clean | more
    run, finished = None, 0
    if moment == "mid-run":
        (place.folder / "closed").touch()
        run = Run(place, *selection, "-n2" if blocks_left == 1 else "-n1")
        eventually(lambda: (place.folder / "reached").exists() or not run.is_live)
        finished = run.reported
    with filled(disk, blocks_left):
        (place.folder / "closed").unlink(missing_ok=True)
        run = (run or Run(place, *selection, "-n1")).finish()
        yield from hindered(place, run, clean, "No space left on device", finished)
    yield from during("the next run", place.run(*selection, "-n1").unlike(clean))
    yield from place.litter()


def hindered(place: Place, run: Run, clean: Mapping[str, str], cause: str, finished: int = 0) -> Iterator[str]:
    """Either it all works, or the run fails, names the cause and keeps what it had."""
    stored, complaints = place.show()
    yield from complaints
    yield from run.untidy() if run.status else run.unlike(clean)
    yield from during("as stored", differences(stored, clean, partial=bool(run.status)))
    if evidence(stored) < finished:
        yield f"{finished} cases had finished, and {evidence(stored)} are stored"
    told = [line for line in (*run.said.splitlines(), *(row["detail"] for row in run.rows)) if cause in line]
    if run.status and not told:
        yield f"nothing says {cause!r}: {run.said[-400:]} {[row['detail'] for row in run.rows][-3:]}"
    remark = told[0].strip()[:170] if run.status and told else ""
    print(f"  {place.folder.name}: status {run.status}, {evidence(stored)} stored. {remark}", file=sys.stderr)


def in_namespace(folder: Path, cache: Path, framework: str) -> Iterator[str]:
    selection, clean = strain(framework)
    yield from during("the clean run", Place(folder / framework, cache).run(*selection, "-n1").unlike(clean))
    for name in ("results", "cache", "tmp"):
        for moment, blocks_left in MOMENTS:
            place = Place(folder / f"{framework}, {name} {moment}, {blocks_left} free".replace(" ", "_"), cache)
            disk = cache / "opfarm" if name == "cache" else place.folder / name
            place.environ.update({"TMPDIR": str(disk)} if name == "tmp" else {})
            with small_disk(disk):
                yield from during(place.folder.name, full_disk(place, disk, framework, moment, blocks_left))
    with small_disk(folder / "home", "ro"):
        place = Place(folder / f"{framework},_read-only_home", cache, HOME=str(folder / "home"))
        yield from during(place.folder.name, place.run(*selection, "-n1").unlike(clean))
        place = Place(folder / f"{framework},_read-only_home_and_cache", cache, HOME=str(folder / "home"))
        del place.environ["XDG_CACHE_HOME"]
        yield from during(place.folder.name, hindered(place, place.run(*selection, "-n1"), clean, "XDG_CACHE_HOME"))


if __name__ == "__main__":
    for violation in in_namespace(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3]):
        print(json.dumps(violation), flush=True)
