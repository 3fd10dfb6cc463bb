"""For ROCm and ACL, every import of Jittor translates its sources again, over the files that other workers compile."""

from __future__ import annotations

import filecmp
import os
import shutil
import sys
from pathlib import Path
from typing import Any


def translate_aside(jittor_utils: Any) -> None:
    """Have the import translate into a folder of its own, and move only what differs, each file in one step."""
    translate = getattr(jittor_utils, "process_jittor_source", None)

    def aside(*arguments: Any) -> None:
        compiler: Any = sys.modules["jittor.compiler"]
        cache = compiler.cache_path
        draft = compiler.cache_path = os.path.join(cache, "draft")
        shutil.rmtree(draft, ignore_errors=True)
        try:
            translate(*arguments)  # type: ignore[misc]
        finally:
            compiler.cache_path = cache
        _move_changes(Path(draft), Path(cache))
        compiler.cc_flags = compiler.cc_flags.replace(draft, cache)
        compiler.jittor_path = compiler.jittor_path.replace(draft, cache)

    if translate:
        jittor_utils.process_jittor_source = aside


def _move_changes(draft: Path, cache: Path) -> None:
    for path in sorted(draft.rglob("*")):
        target = cache / path.relative_to(draft)
        if path.is_dir():
            target.mkdir(exist_ok=True)
        elif not (target.exists() and filecmp.cmp(path, target, shallow=False)):
            path.replace(target)
    shutil.rmtree(draft)
