"""Prints a digest of some packages' files, and whether they are as a package index gave them.

It is given to `python -c` in a stack: Python 3.8+, and nothing of opfarm.
"""

from __future__ import annotations

import sys

sys.dont_write_bytecode = True
sys.path[:] = filter(None, sys.path)

import base64  # noqa: E402
import contextlib  # noqa: E402
import csv  # noqa: E402
import hashlib  # noqa: E402
import os  # noqa: E402
from importlib import metadata, util  # noqa: E402

MARK = "opfarm-build:"


def files_of(package: str, distribution: str) -> dict[str, tuple[str, str]]:
    """By name within the package: its path, and the hash that pip recorded if it came from an index."""
    spec = util.find_spec(package)
    if not (spec and spec.origin):
        return {}
    if not spec.submodule_search_locations:
        return {package: (spec.origin, "")}
    folder = os.path.dirname(spec.origin)
    parent = os.path.dirname(folder)
    for found in metadata.distributions(name=distribution, path=[parent]):
        rows = [row for row in csv.reader((found.read_text("RECORD") or "").splitlines()) if len(row) == 3 and row[1]]
        is_indexed = found.read_text("direct_url.json") is None
        files = {
            name: (f"{parent}/{name}", hash * is_indexed) for name, hash, _ in rows if name.startswith(f"{package}/")
        }
        if files:
            return {name: file for name, file in files.items() if not name.endswith(".pyc")}
    walked = (os.path.join(root, name) for root, _, names in os.walk(folder, followlinks=True) for name in names)
    return {path[len(parent) + 1 :]: (path, "") for path in walked if "__pycache__" not in path}


def hash_of(path: str) -> str:
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        for block in iter(lambda: file.read(1 << 20), b""):
            digest.update(block)
    return "sha256=" + base64.urlsafe_b64encode(digest.digest()).decode().rstrip("=")


def short(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:12]


def describe(packages: list[str]) -> str:
    """Reading the files takes seconds, so the answer is kept for as long as none of them is touched."""
    files, states = {}, []
    for package in packages:
        for name, (path, recorded) in sorted(files_of(package, package.replace("_utils", "")).items()):
            with contextlib.suppress(OSError):  # slim images delete tests and headers
                stat = os.stat(path)
                files[name] = path, recorded
                states.append((path, recorded, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
    cache = os.path.join(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "opfarm", "builds")
    with contextlib.suppress(OSError):
        return os.readlink(os.path.join(cache, short(states)))
    hashes = {name: hash_of(path) for name, (path, _) in files.items()}
    answer = f"{short(hashes)} {'released' if all(hashes[name] == files[name][1] for name in files) else 'own'}"
    with contextlib.suppress(OSError):
        os.makedirs(cache, exist_ok=True)
        os.symlink(answer, os.path.join(cache, short(states)))  # a link is written whole or not at all
    return answer


if __name__ == "__main__":
    print(MARK + describe(sys.argv[1:]))
