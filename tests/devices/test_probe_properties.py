"""Any machine is read as it is, however its tools print it, and damage invents no card."""

import json
import re

from fake_host import FakeHost
from hypothesis import given
from hypothesis import strategies as st
from opfarm.devices import ascend, dcu
from opfarm.devices.ascend import cann
from opfarm.devices.cuda import visibility
from opfarm.devices.cuda.machine import Gpu, Machine
from test_ascend_probe import table
from test_dcu_probe import rocminfo

from opfarm.stacks.device import Card
from opfarm.stacks.host import Host

newlines = st.sampled_from(["\n", "\r\n", "\n\n", "  \n", "\n  ", "\nDrvMngGetConsoleLogLevel failed. (ret=4)\n"])
npu_ids = st.sets(st.integers(0, 40), min_size=1, max_size=5).map(sorted)
lists = st.text("0123,,, -x", max_size=7)
MODELS = {"910B3": "A2", "310P3": "310P", "910PremiumA": "910A", "910B4-1": "A2"}


def npus(text, **environ):
    return ascend.KIND.probe(FakeHost(environ, tools={"npu-smi info": text}))


def dcus(tools, **environ):
    return dcu.KIND.probe(FakeHost(environ, tools=tools))


@given(npu_ids, st.sampled_from(list(MODELS)), newlines)
def test_npu_smi_gives_back_the_machine(ids, model, newline):
    found = npus(table(*ids, model=model).replace("\n", newline))
    expected = [(str(index), f"Ascend{model}", MODELS[model], 65536) for index in range(len(ids))]
    assert [(card.id, card.name, card.family, card.memory_mib) for card in found.cards] == expected
    assert len({card.address for card in found.cards}) == len(ids)


@given(npu_ids, st.data())
def test_a_table_that_is_cut_short_gives_its_first_chips_or_a_problem(ids, data):
    text = table(*ids)
    end = data.draw(st.integers(0, len(text)) | st.just(text.index("65536") + 2))
    cut, whole = npus(text[:end]), npus(text)
    assert cut.cards == whole.cards[: len(cut.cards)]
    assert cut.cards or "listed no NPU" in cut.problems[0]


@given(st.lists(st.sampled_from(["HYGON", "AMD"]), max_size=4), newlines, st.sampled_from(["", "\x1b[37m"]))
def test_rocminfo_is_read_alike_in_colour_and_with_other_lines_between(vendors, newline, colour):
    text = rocminfo(*vendors)
    decorated = "".join(f"{colour}{line}{colour}{newline}" for line in text.splitlines())
    assert dcus({"rocminfo": decorated}) == dcus({"rocminfo": text})


@given(st.lists(st.integers(1, 200_000), min_size=1, max_size=12), newlines, st.booleans())
def test_hy_smi_says_the_same_as_json_and_as_lines(memories, newline, has_commas):
    cards = [{"Device ID": "0x6210", "Card Vendor": "HYGON", "vram Total Memory (MiB)": str(m)} for m in memories]
    as_json = json.dumps({f"card{i}": card for i, card in enumerate(cards)}, separators=("," * has_commas, ": "))
    lines = [f"HCU[{i}]\t\t: {key}: {card[key]}" for key in cards[0] for i, card in enumerate(cards)]
    for tools in {"hy-smi *--json": as_json}, {"hy-smi *vram": newline.join(lines)}:
        found = [(card.id, card.name, card.family, card.memory_mib) for card in dcus(tools).cards]
        assert found == [(str(index), "K100_AI", "gfx928", memory) for index, memory in enumerate(memories)]


@given(st.integers(0, 500), st.integers(0, 60), st.text(":\n 0x", max_size=4))
def test_damage_never_makes_another_vendors_gpu_a_dcu(start, length, noise):
    text = rocminfo("AMD", "AMD")
    found = dcus({"rocminfo": text[:start] + noise + text[start + length :]})
    assert not found.cards and found.problems


@given(
    release=st.sampled_from(["8.0.T6", "8.2.RC1", "8.0.RC3.alpha003", "8.5.0"]),
    source=st.sampled_from(
        [
            ("arm64-linux/ascend_toolkit_install.info", "version={}", "innerversion=V100R001"),
            ("version.cfg", "toolkit_running_version=[7.7.0.1:{}]", "toolkit_installed_version=[7.1:7.0.0]"),
            ("toolkit/version.info", "version_dir = {}", "Version=7.7.0.1"),
        ]
    ),
    order=st.permutations(range(3)),
    newline=newlines,
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "gbk"]),
)
def test_a_cann_file_is_read_however_it_was_saved(tmp_path_factory, release, source, order, newline, encoding):
    (name, line, decoy), home = source, tmp_path_factory.mktemp("cann[1]")
    lines = [line.format(release), decoy, "path=/home/用户/Ascend"]
    (home / name).parent.mkdir(exist_ok=True)
    (home / name).write_bytes(newline.join(lines[index] for index in order).encode(encoding))
    assert cann.probe(Host({"ASCEND_HOME_PATH": str(home)})).versions == {"cann": release}


@given(
    st.sampled_from(["23.10", "24.04.3", "25.04.1", "26.04-rc4"]),
    st.sampled_from(["{}", "DTK-{}\r\n", "\nrocm 5.7.23456\ndtk {}\n"]),
    st.sampled_from([".info/rocm_version", ".dtk_version"]),
)
def test_a_dtk_file_outranks_the_folders_name(release, form, name):
    host = FakeHost({"ROCM_PATH": "/opt/dtk-22.10"}, {f"/opt/dtk-22.10/{name}": form.format(release)})
    assert dcu.KIND.probe(host).versions == {"dtk": release}


def visible_cards(value):
    """For each kind, on a machine with three cards: the positions of those that are left, and the problems."""
    gpus = [Gpu(f"GPU-{i}", "A100", "", [Card(str(i), "A100", "sm_80", 1, str(i))]) for i in range(3)]
    three = {"rocminfo": rocminfo("HYGON", "HYGON", "HYGON")}
    answers = [visibility.visible(Machine(gpus, {}, []), FakeHost({"CUDA_VISIBLE_DEVICES": value}))]
    for found in npus(table(0, 1, 2), ASCEND_RT_VISIBLE_DEVICES=value), dcus(three, HIP_VISIBLE_DEVICES=value):
        answers.append((found.cards, [problem for problem in found.problems if "_VISIBLE_" in problem]))
    return [([int(card.id) for card in cards], problems) for cards, problems in answers]


@given(st.sets(st.integers(0, 2), min_size=1).map(sorted), st.sampled_from(["", ","]))
def test_a_plain_list_leaves_the_same_cards_of_every_kind(ids, end):
    assert visible_cards(",".join(map(str, ids)) + end) == [(ids, [])] * 3


@given(lists)
def test_no_list_gives_a_card_that_it_does_not_name_or_drops_one_silently(value):
    entries = [entry.lstrip("0") for entry in re.findall(r"\d+", value)]
    for ids, problems in visible_cards(value):
        named = [str(index).lstrip("0") for index in ids]
        assert len(set(ids)) == len(ids) and set(named) <= set(entries)
        assert problems or (ids and named == entries)


@given(st.permutations(range(4)), st.data())
def test_hips_list_indexes_what_rocrs_leaves(outer, data):
    inner = data.draw(st.lists(st.integers(0, 3), min_size=1, unique=True))
    environ = {f"{name}_VISIBLE_DEVICES": ",".join(map(str, ids)) for name, ids in (("ROCR", outer), ("HIP", inner))}
    found = dcus({"rocminfo": rocminfo(*["HYGON"] * 4)}, **environ)
    assert [int(card.id) for card in found.cards] == [outer[index] for index in inner]
