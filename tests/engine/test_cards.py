"""Choosing, locking and losing cards, and the settings that they run with."""

from collections import defaultdict

import pytest
from farm import FAULTY_OPS, OPFARM, Farm, eventually, only

pytestmark = pytest.mark.slow
HEALTHY = ["right", "right-2", "right-3", "right-4"]


def cards_by_worker(farm):
    cards = defaultdict(str)
    for path in sorted(farm.folder.glob("used-*")):
        _, card, _, worker = path.name.split("-")
        cards[worker] += card
    return sorted(cards.values())


def test_auto_gives_a_worker_to_each_visible_card(new_farm):
    farm = new_farm("mock_torch", CARDS="4", ASCEND_RT_VISIBLE_DEVICES="0,2,3")
    finished = farm.pytest("crowd", FAULTY_OPS, "-m", "npu", "-n", "auto", "-k", "right")
    assert (finished.status, set(finished.outcomes.values())) == (0, {"pass"})
    assert cards_by_worker(farm) == ["0", "2", "3"]


def test_a_card_that_is_broken_at_the_start_is_one_setup_error(new_farm):
    farm = new_farm("mock_torch", CARDS="2")
    (farm.folder / "broken0").touch()
    finished = farm.pytest("faults", FAULTY_OPS, "-m", "npu", "-n", "auto", *only(*HEALTHY))
    (error,) = finished.setup_errors
    assert error.startswith("card 0: the known answers did not come out")
    assert (finished.status, finished.outcomes) == (1, dict.fromkeys(HEALTHY, "pass"))


@pytest.mark.parametrize(("cards", "workers", "later"), [("2", "-n2", "pass"), ("1", "-n0", "not-run")])
def test_a_card_that_breaks_during_a_run_paints_no_cell_red(new_farm, cards, workers, later):
    farm = new_farm("mock_torch", CARDS=cards)
    finished = farm.run("faults", "--device=npu", workers, *only("right", "right-2", "card-dies", "healthy"))
    (error,) = finished.setup_errors
    assert "stopped working" in error
    assert finished.outcomes == {"right": "pass", "right-2": "pass", "card-dies": "not-run", "healthy": later}
    assert finished.status == 1


def test_a_second_run_waits_for_the_card(new_farm):
    first = new_farm("mock_torch")
    second = Farm(new_farm().folder, "mock_torch", MACHINE=first.machine)
    holder = first.start(first.command([*OPFARM, "run"], "faults", "--device=npu", *only("waiting")))
    try:
        assert eventually((first.folder / "running").exists)
        waiter = second.start(second.command([*OPFARM, "run"], "faults", "--device=npu", *only("right")))
        assert "waiting for a npu card" in waiter.stdout.readline()
        assert not list(second.folder.glob("used-*"))
    finally:
        (first.folder / "go").touch()
    assert first.finish(holder).outcomes == {"waiting": "pass"}
    assert second.finish(waiter).outcomes == {"right": "pass"}


def test_only_declared_hf32_widens_the_allowance(new_farm):
    declared = new_farm("npu").run("product", "--device=npu", "--set=hf32_matmul=on", "--set=jit_compile=on")
    assert declared.outcomes == {"forward": "pass", "backward": "pass"}
    settings = {"hf32_matmul": True, "hf32_conv": True, "jit_compile": True, "fp32_as_fp16": False}
    assert declared.header.stack.settings == settings
    assert declared.results["forward"].peak_mib == 1  # without what poisoned the allocator

    undeclared = new_farm("npu", UNDECLARED_HF32="1").run("product", "--device=npu")
    assert undeclared.outcomes == {"forward": "fail", "backward": "fail"}
    assert undeclared.header.stack.settings == settings | {"hf32_matmul": False, "jit_compile": False}


@pytest.mark.parametrize(("build", "device", "other"), [("nvidia", "cuda", "dcu"), ("hygon", "dcu", "cuda")])
def test_tf32_and_peak_memory_are_recorded_for_the_right_vendor_alone(new_farm, build, device, other):
    farm = new_farm("mock_torch", TORCH_BUILD=build, CUDA_VISIBLE_DEVICES="0")
    finished = farm.run("faults", f"--device={device}", "--set=tf32_matmul=on", "--set=tf32_conv=off", *only("right"))
    assert finished.header.stack.precision == {"matmul": 10}
    assert (finished.results["right"].peak_mib, finished.results["right"].own_mib) == (35, 3)
    (error,) = farm.run("faults", f"--device={other}", *only("right")).setup_errors
    assert "is not built for" in error
