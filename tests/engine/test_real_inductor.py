"""The real torch.compile, on a cache that has been damaged."""

import os

import pytest
from farm import OPFARM

pytestmark = pytest.mark.slow


def test_a_damaged_cache_heals(new_farm):
    farm = new_farm()
    command = [*OPFARM, "run", "--framework=torch", "--case=broadcast_reduce/odd-tail/bfloat16/graph"]
    assert farm.finish(farm.start(command, farm.folder)).outcomes == {"odd-tail": "pass"}
    damaged = [path for suffix in ("so", "py", "gch") for path in farm.folder.glob(f"cache/opfarm/torch/**/*.{suffix}")]
    for path in damaged:
        os.truncate(path, 500)
    assert {path.suffix for path in damaged} == {".so", ".py", ".gch"}
    assert farm.finish(farm.start(command, farm.folder)).outcomes == {"odd-tail": "pass"}
