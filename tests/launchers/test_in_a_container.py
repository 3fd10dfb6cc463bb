"""A stand-in for `docker exec -i`: no Docker engine is involved."""

import json
import sys
from importlib import metadata

import pytest
from far_sides import CONTAINER
from farm import FAULTY_OPS, OPFARM, only

pytestmark = pytest.mark.slow


def test_workers_share_one_launch_and_take_a_card_each(farm):
    farm.export(CARDS="3", ASCEND_RT_VISIBLE_DEVICES="0,2")
    counting = f"""sh -c 'echo >> {farm.folder}/launches; exec "$@"' sh {CONTAINER}"""
    finished = farm.run_behind(counting, "--device=npu", "-n2", *only("right", "right-2", "right-3", "right-4"))
    assert (finished.status, set(finished.outcomes.values())) == (0, {"pass"})
    assert {path.name.split("-")[1] for path in farm.folder.glob("used-*")} == {"0", "2"}
    assert (farm.folder / "launches").read_text() == "\n"
    assert farm.processes() == []


def test_declared_stacks_and_what_is_stored_of_their_far_side(farm):
    farm.export(DEPLOY_TOKEN="made-up-token")
    (farm.folder / "python").write_text(f'#!/bin/sh\nexec {sys.executable} "$@"\n')
    (farm.folder / "python").chmod(0o755)
    version = metadata.version("torch").partition("+")[0]
    launcher = f"{CONTAINER} USER=lihua HOME={farm.folder}"
    entry = {"framework": "torch", "versions": [version], "device": "cpu", "launcher": launcher}
    entry.update(activate=["~/set env.sh"], interpreter="~/python")
    refused = "sh -c 'echo secret-host does not answer >&2; exit 255'"
    entries = [{**entry, "label": "lost", "launcher": refused}, {**entry, "label": "bare", "activate": ["~/absent"]}]
    entries += [{**entry, "label": "good"}]
    (farm.folder / "matrix.yaml").write_text(json.dumps({"stacks": entries}))
    stacks = [f"--stack=torch{version}-cpu-{each['label']}" for each in entries]
    command = [*OPFARM, "run", *stacks, f"--ops={FAULTY_OPS}", f"--results={farm.results}", *only("indiscreet")]
    finished = farm.finish(farm.start(command, farm.folder))
    assert finished.results["indiscreet"].detail == "RuntimeError: <secret> <user> <path> <host>"
    bare, lost = sorted(finished.setup_errors)
    assert bare.startswith("an activation step failed") and lost.startswith("sh ended with status 255")
    assert "secret-host" in finished.output
    assert not any(word in repr(finished.runs) for word in ("secret-host", "lihua", str(farm.folder)))
