import csv

import pytest
from fake_host import FakeHost, only, sample
from hypothesis import given
from hypothesis import strategies as st
from opfarm.devices.ascend import KIND, npu_smi, pairing

from opfarm.stacks.device import Probe

HOME = "/opt/cann/latest"
ACTIVATED = {"ASCEND_HOME_PATH": HOME, "ASCEND_OPP_PATH": f"{HOME}/opp"}
NODES = dict.fromkeys(["/dev/davinci5", "/dev/davinci_manager", "/dev/devmm_svm", "/dev/hisi_hdc"], "")
TOOLKIT = f"{HOME}/aarch64-linux/ascend_toolkit_install.info"
KERNELS = f"{HOME}/opp_kernel/version.info"
INSTALLED = {TOOLKIT: "innerversion=V1\nversion=8.1.RC1\n", KERNELS: "Version=7.7.0.1\nversion_dir=8.1.RC1\n"}


def table(*npu_ids, model="910B3", health="OK", memory="3000 / 65536", gap=" "):
    rows = ["| npu-smi 24.1.0 Version: 24.1.0.b7 |", "| NPU Name | Health | Power |", "| Chip | Bus-Id | AICore |"]
    for slot, npu_id in enumerate(npu_ids):
        rows += [f"| {npu_id} {model} | {health} | 90.1 40 0 / 0 |", f"| 0 | 0000:{slot:02X}:00.0 | 0 0 / 0 {memory} |"]
        rows += ["+====+====+"]
    rows += ["| NPU Chip | Process id | Process name | Memory |", "| 5 0 | 77 | | 100 |", "| 5 0 | 78 | python | 100 |"]
    return "\n".join(rows).replace(" ", gap)


def probe(info=None, environ=ACTIVATED, files=NODES | INSTALLED, board=""):
    tools = {"npu-smi info": info or table(5, 96, 32768), "npu-smi info -t board -i *": board}
    return KIND.probe(FakeHost(environ, files, tools))


def test_a_healthy_machine_numbers_its_chips_from_zero():
    found = probe(board="Serial Number : 123\nFirmware Version : 7.5.0.1\n")
    assert [(card.id, card.name, card.family, card.memory_mib) for card in found.cards] == [
        (index, "Ascend910B3", "A2", 65536) for index in "012"
    ]
    assert found.versions == {
        "driver": "24.1.0.b7",
        "firmware": "7.5.0.1",
        "cann": "8.1.RC1",
        "cann_kernels": "8.1.RC1",
    }
    assert found.problems == []


@pytest.mark.parametrize(
    ("model", "family"),
    [("910B", "910A"), ("910ProB", "910A"), ("910B2C", "A2"), ("910B4-1", "A2"), ("Ascend910", "A3"), ("X1", "X1")],
)
def test_family(model, family):
    assert probe(table(0, model=model)).cards[0].family == family


@given(st.sets(st.integers(0, 40000), max_size=16), st.integers(1, 9), st.integers(1, 10**6), st.booleans())
def test_widths_do_not_matter(npu_ids, width, total, crlf):
    text = table(*sorted(npu_ids), memory=f"{total}/{total}", gap=" " * width)
    chips = npu_smi.chips(text.replace("\n", "\r\n") if crlf else text)
    assert [(chip.npu_id, chip.memory_mib) for chip in chips] == [(npu_id, total) for npu_id in sorted(npu_ids)]


@given(st.integers(0, 500), st.integers(0, 40), st.text("|/ \n0:.NA", max_size=8))
def test_a_damaged_table_gives_cards_or_a_problem(start, length, noise):
    text = table(0, 1)
    found = probe(text[:start] + noise + text[start + length :])
    assert found.cards or found.problems


def test_a_sick_chip_keeps_its_place():
    found = probe(table(0, health="Critical", memory="NA / NA"))
    assert found.cards[0].memory_mib is None
    assert "health Critical" in only(found.problems)


@pytest.mark.parametrize(
    ("value", "ids", "valid"),
    [
        ("0,2", "02", True),
        ("1,", "1", True),
        ("", "", False),
        ("2,0", "", False),
        ("1,1", "", False),
        ("0-2", "0", False),
        ("0, 1", "0", False),
        ("1,5", "1", False),
        ("all", "", False),
    ],
)
def test_visible_devices(value, ids, valid):
    found = probe(environ=ACTIVATED | {"ASCEND_RT_VISIBLE_DEVICES": value})
    assert found.cards == [probe().cards[int(index)] for index in ids]
    assert (found.problems == []) == valid


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"info": (187, "dcmi module initialize failed. ret is -8005")}, "-8005"),
        ({"info": (127, "error while loading shared libraries: libc_sec.so")}, "libc_sec.so"),
        ({"info": (127, "No such file")}, "npu-smi was not found"),
        ({"info": (127, "No such file"), "files": {}}, "No Ascend NPU"),
        ({"files": INSTALLED | {"/dev/davinci_manager": ""}}, "/dev/davinci<N>, /dev/devmm_svm"),
        ({"environ": {}, "files": NODES | {"/usr/local/Ascend/cann/set_env.sh": ""}}, "source /usr/local/Ascend/cann/"),
        ({"environ": {"ASCEND_HOME_PATH": HOME}}, "ASCEND_OPP_PATH is unset"),
        ({"files": NODES}, "has no version file"),
        ({"files": NODES | INSTALLED | {KERNELS: ""}}, "no kernels package"),
        ({"files": NODES | INSTALLED | {KERNELS: "version_dir=8.0.0"}}, "kernels package is 8.0.0"),
    ],
)
def test_problems(changes, cause):
    assert cause in only(probe(**changes).problems)


def test_only_the_activated_toolkit_counts():
    elsewhere = {"/usr/local/Ascend/cann/aarch64-linux/ascend_toolkit_install.info": "version=8.5.0"}
    assert probe(files=INSTALLED | elsewhere).versions["cann"] == "8.1.RC1"
    assert "cann" not in probe(environ={}, files=elsewhere).versions


def test_select_pins_a_card_and_lets_every_fallback_show():
    changes = KIND.select(probe().cards[1], FakeHost())
    assert changes["ASCEND_RT_VISIBLE_DEVICES"] == changes["TORCH_NPU_FALLBACK_CPU_DISABLE"] == "1"
    for name in ("RANK", "TORCH_NPU_DISABLED_WARNING", "TORCH_NPU_WARNING_DISABLE", "TORCH_CPP_LOG_LEVEL"):
        assert changes[name] is None


@pytest.mark.parametrize(
    ("packages", "cause"),
    [
        ({"torch": "2.5.1+cpu", "torch_npu": "2.5.1"}, None),
        ({"torch": "2.15.0", "torch_npu": "2.15.0.post1"}, None),
        ({"torch": "unknown", "torch_npu": "unknown"}, None),
        ({"jittor": "1.3.10.0"}, None),
        ({"torch": "2.5.1"}, "Install the torch_npu"),
        ({"torch": "2.6.0", "torch_npu": "2.5.1"}, "torch==2.5.1"),
        ({"torch_npu": "2.5.1"}, "torch is missing"),
        ({"torch": "2.1.0", "torch_npu": "2.1.0.post10"}, "torch_npu==2.1.0.post12."),
        ({"torch": "2.5.1", "torch_npu": "2.5.1.post1"}, "torch_npu==2.5.1."),
    ],
)
def test_review(packages, cause):
    problems = KIND.review(packages, probe())
    assert cause in only(problems) if cause else problems == []


def test_torch_needs_no_plugin_without_a_card():
    assert KIND.review({"torch": "2.5.1"}, Probe()) == []


@pytest.mark.parametrize(
    ("name", "family", "memory", "driver"),
    [
        ("310-x4_21.0.4", "310", [8192] * 4, "21.0.4.B030"),
        ("310p3-duo_25.0.rc1.1", "310P", [44280, 43693], "25.0.rc1.1"),
        ("910a-x8_22.0.3.1", "910A", [32768] * 8, "22.0.3.1"),
        ("910b-firstgen_23.0.rc2", "910A", [32768], "23.0.rc2"),
        ("a3-910c1_24.1.rc3.3.partial", "A3", [65536] * 2, "24.1.rc3.3"),
        ("a3-x16_24.1.rc3.7", "A3", [65536] * 16, "24.1.rc3.7"),
        ("a3_26.1.0.partial", "A3", [65536], "26.1.0"),
    ],
)
def test_real_tables(name, family, memory, driver):
    found = probe(sample(f"probes/ascend/npu-smi-info_{name}.txt"))
    assert [(card.family, card.memory_mib) for card in found.cards] == [(family, total) for total in memory]
    assert len({card.address for card in found.cards}) == len(memory)
    assert (found.versions["driver"], found.problems) == (driver, [])


@pytest.mark.parametrize(
    ("name", "driver", "firmware"), [("910a_23.0.5", "23.0.5", "7.1.0.7.220"), ("a3_26.1.0", "26.1.0", "9.0.0.6.200")]
)
def test_real_boards(name, driver, firmware):
    versions = probe(board=sample(f"probes/ascend/npu-smi-board_{name}.txt")).versions
    assert (versions["driver"], versions["firmware"]) == (driver, firmware)


@pytest.mark.parametrize(
    ("name", "path", "part"),
    [
        *((f"ascend_toolkit_install.info_{v}", TOOLKIT, "cann") for v in ("8.0.T6", "8.1.RC1", "8.2.RC1", "8.5.0")),
        ("toolkit-version.info_8.2.RC1", f"{HOME}/toolkit/version.info", "cann"),
        ("version.cfg_8.2.RC2", f"{HOME}/version.cfg", "cann"),
        ("version.cfg_8.2.RC2", f"{HOME}/version.cfg", "cann_kernels"),
        ("opp_kernel-version.info_8.2.RC1", KERNELS, "cann_kernels"),
        ("driver-version.info_24.1.rc1", "/usr/local/Ascend/driver/version.info", "driver"),
        ("driver-version.info_25.0.rc1.1", "/usr/local/Ascend/driver/version.info", "driver"),
        ("firmware-version.info_7.7.0.1.231", "/usr/local/Ascend/firmware/version.info", "firmware"),
        ("atb-version.info_8.2.RC1", "/atb/latest/version.info", "atb"),
        ("mindie-version.info_2.1.RC1", "/mindie/latest/version.info", "mindie"),
    ],
)
def test_real_version_files(name, path, part):
    extras = {"ATB_HOME_PATH": "/atb/latest/atb/cxx_abi_1", "MIES_INSTALL_PATH": "/mindie/latest/mindie-service"}
    found = probe(environ=ACTIVATED | extras, files={path: sample(f"probes/ascend/{name}.txt")})
    assert found.versions[part] == name.rpartition("_")[2] + (".B152" if part == "mindie" else "")


def test_pairs_agree_with_the_published_table():
    rows = csv.DictReader(sample("torch_npu_pairs.csv").splitlines())
    for row in rows:
        is_covered = "rc" not in row["torch_npu"] and not row["torch"].startswith(("1.", "2.0."))
        assert pairing.recommended_cann(row["torch_npu"]) == (row["cann"] if is_covered else None)
