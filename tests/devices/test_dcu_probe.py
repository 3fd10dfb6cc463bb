import pytest
from fake_host import FakeHost, only, sample
from hypothesis import given
from hypothesis import strategies as st
from opfarm.devices.dcu import KIND, listing

ACTIVATED = {"ROCM_PATH": "/opt/dtk"}
FILES = {"/dev/kfd": "", "/dev/mkfd": "", "/dev/dri": "", "/opt/dtk/.info/rocm_version": "25.04.1\n"}
SUMMARY = "=====\nDCU  Temp  AvgPwr\n0    40.0C  90.0W\n1    41.0C  91.0W\n=====\n"


def rocminfo(*vendors, gap=" "):
    agents = ["Name: Hygon C86\n Vendor Name: HygonGenuine\n Device Type: CPU"] + [
        f"Name: gfx936\n Uuid: GPU-{index}f\n Marketing Name: BW\n Vendor Name: {vendor}\n Device Type: GPU\n"
        f" BDFID: {index}\n Segment: GLOBAL; FLAGS: COARSE\n Size: 2048(0x800) KB\n Segment: GROUP\n Size: 64 KB\n"
        " Name: amdgcn-amd-amdhsa--gfx936"
        for index, vendor in enumerate(vendors)
    ]
    return "".join(f"***\nAgent {n}\n***\n {agent}\n" for n, agent in enumerate(agents)).replace(": ", f":{gap}")


def probe(tools=None, environ=ACTIVATED, files=FILES):
    return KIND.probe(FakeHost(environ, files, tools or {"rocminfo": rocminfo("HYGON", "AMD", "HYGON", "HYGON")}))


def test_a_healthy_machine():
    found = probe(
        {
            "/opt/dtk/bin/rocminfo": rocminfo("HYGON"),
            "/opt/hyhal/bin/hy-smi --showdriverversion": "Driver Version: 6.3.13-V1.1\n",
            "/opt/hyhal/bin/hy-smi -v": "HCU[0] : VBIOS version: 5.1\nHCU[1] : VBIOS version: 5.1\n",
        }
    )
    assert [(card.name, card.family, card.memory_mib) for card in found.cards] == [("BW", "gfx936", 2)]
    assert (found.versions, found.problems) == ({"driver": "6.3.13-V1.1", "firmware": "5.1", "dtk": "25.04.1"}, [])


@given(st.lists(st.sampled_from(["HYGON", "AMD"]), max_size=8), st.text(" \t", max_size=6))
def test_amd_gpus_take_an_index_and_are_no_cards(vendors, gap):
    cards = probe({"rocminfo": rocminfo(*vendors, gap=gap)}).cards
    assert [int(card.id) for card in cards] == [index for index, vendor in enumerate(vendors) if vendor == "HYGON"]


@given(st.integers(0, 400), st.integers(0, 40), st.text('{}":[]\n 0x', max_size=8))
def test_damaged_output_never_raises(start, length, noise):
    text = rocminfo("HYGON") + '{"card0": {"Device ID": "0x6210"}}\nHCU[0] : Card Series: BW\n' + SUMMARY
    for parse in (listing.from_rocminfo, listing.from_smi):
        parse(text[:start] + noise + text[start + length :])


@pytest.mark.parametrize(
    ("variables", "ids", "valid"),
    [
        ({"HIP": "3,0"}, "30", True),
        ({"CUDA": "2"}, "2", True),
        ({"HIP": "0", "CUDA": "2"}, "0", True),
        ({"ROCR": "2,3", "HIP": "1"}, "3", True),
        ({"ROCR": "GPU-3f"}, "3", True),
        ({"HIP": "0,9,2"}, "0", False),
        ({"HIP": "1"}, "", False),
        ({"HIP": ""}, "", False),
        ({"ROCR": "2", "HIP": "2"}, "", False),
        ({"ROCR": "-1", "HIP": "0"}, "", False),
    ],
)
def test_visible_devices(variables, ids, valid):
    found = probe(environ=ACTIVATED | {f"{name}_VISIBLE_DEVICES": value for name, value in variables.items()})
    assert [card.id for card in found.cards] == list(ids)
    assert (found.problems == []) == valid


def test_select_leaves_one_filter():
    changes = KIND.select(probe().cards[1], FakeHost())
    assert changes == {"HIP_VISIBLE_DEVICES": "2", "ROCR_VISIBLE_DEVICES": None, "CUDA_VISIBLE_DEVICES": None}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"tools": {"nothing": ""}}, "no hy-smi"),
        ({"tools": {"rocminfo": rocminfo("AMD")}}, "another vendor's"),
        ({"tools": {"hy-smi*": (1, "Open mkfd failed")}}, "Open mkfd failed"),
        ({"files": {"/opt/dtk/.dtk_version": "DTK-26.04-rc4", "/dev/kfd": ""}}, "/dev/mkfd, /dev/dri"),
        ({"environ": {}, "files": FILES | {"/opt/dtk/env.sh": ""}}, "source /opt/dtk/env.sh"),
        ({"environ": {"ROCM_PATH": "/opt/rocm-6.2.4"}}, "holds no DTK version"),
        ({"files": FILES | {"/sys/module/hydcu/version": "6.2.31\n"}}, "needs driver 6.3.8"),
    ],
)
def test_problems(changes, cause):
    assert cause in only(probe(**changes).problems)


def test_the_folder_name_is_the_last_resort():
    assert probe(environ={"DTKROOT": "/apps/dtk-24.04.3"}).versions["dtk"] == "24.04.3"


def test_the_summary_table_alone_lists_cards():
    assert [card.id for card in probe({"rocminfo": (1, "failed"), "hy-smi": SUMMARY}).cards] == ["0", "1"]


@pytest.mark.parametrize(
    ("torch", "cause"),
    [
        ("2.4.1+das.opt2.dtk25041", None),
        ("2.1.0+das1.0+git00661e0.abi0.dtk2404", "built for DTK 24.04"),
        ("2.5.1+rocm6.2", "Hygon's build"),
    ],
)
def test_review(torch, cause):
    problems = KIND.review({"torch": torch}, probe())
    assert cause in only(problems) if cause else problems == []


@pytest.mark.parametrize(
    ("command", "name", "cards"),
    [
        ("rocminfo", "hygon/rocminfo_k100ai_dtk24.04.3.txt", [("K100_AI", "gfx928", 65520)]),
        ("rocm-smi *", "hygon/rocm-smi_k100ai_dtk24.04.3.json", [("K100_AI", "gfx928", 65520)]),
        ("hy-smi *--json", "hygon/hy-smi-json_bw-x2_malformed.txt", [("BW", "unknown", 65520)] * 2),
        ("hy-smi *vram", "hygon/showproductname_k100ai.partial.txt", [("K100_AI", "unknown", None)]),
        ("hy-smi", "hygon/hy-smi_dcu-header_k100lc.txt", [("DCU", "unknown", None)]),
        ("hy-smi", "hygon/hy-smi_hcu-header_x1.txt", [("DCU", "unknown", None)]),
        ("hy-smi", "hygon/hy-smi_hcu-header_x8.txt", [("DCU", "unknown", None)] * 8),
        ("rocminfo", "amd/rocminfo_rx7800xt_rocm6.2.4.txt", []),
        ("rocm-smi *", "amd/rocm-smi_rx7800xt_rocm6.2.4.json", []),
    ],
)
def test_real_samples(command, name, cards):
    found = probe({command: sample(f"probes/{name}")})
    assert [(card.name, card.family, card.memory_mib) for card in found.cards] == cards
    assert found.problems == [] if cards else "another vendor's" in only(found.problems)


@pytest.mark.parametrize(("mpicc", "is_enough"), [(None, False), ((1, "unrecognized option"), False), ("-I/x", True)])
def test_jittor_alone_is_told_to_get_open_mpi(mpicc, is_enough):
    found = probe({"rocminfo": rocminfo("HYGON"), **({"mpicc --showme:compile": mpicc} if mpicc else {})})
    assert KIND.review({"torch": "2.4.1+das.dtk2504"}, found) == []
    assert ["needs mpicc" in problem for problem in KIND.review({"jittor": "1.3.11.0"}, found)] == [True] * (
        not is_enough
    )
