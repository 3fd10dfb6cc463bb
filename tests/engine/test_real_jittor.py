"""The real Jittor, in the usual cache: in another, its core would be built again."""

import importlib.util
from pathlib import Path

import pytest
from farm import only

from opfarm.cache import cache_dir

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not importlib.util.find_spec("jittor"), reason="needs Jittor")]
FAULTS = {
    "right": ("pass", ""),
    "refused-allocation": ("oom", "allocation was refused"),
    "segfault": ("crash", "Caught segfault"),
    "healthy": ("pass", ""),
}
OTHERS = {
    "half_product/long-rows/float16/forward": ("fail", "is 2048, expected 4096"),
    "half_argsort/half-sort/float16/forward": ("compile-error", ": error: "),
    "own_kernel/own-kernel/float32/forward": ("pass", ""),
}
EXPECTED = FAULTS | {case.split("/")[1]: expected for case, expected in OTHERS.items()}
SETTINGS = '{"JITTOR_HOME": "/their/own"}'


@pytest.fixture(scope="module")
def farm(new_farm, tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    (home / ".cache/jittor").mkdir(parents=True)
    (home / ".cache/jittor/config.json").write_text(SETTINGS)
    return new_farm(XDG_CACHE_HOME=str(cache_dir().parent), HOME=str(home), JITTOR_HOME=str(home / "jittor"))


@pytest.fixture(scope="module")
def finished(farm):
    return farm.run("faults", "-n0", *only(*FAULTS, *OTHERS), framework="jittor")


@pytest.mark.parametrize("sample", EXPECTED)
def test_a_fault_is_recorded_as_what_it_is(finished, sample):
    outcome, words = EXPECTED[sample]
    assert finished.results[sample].outcome == outcome
    assert words in finished.results[sample].detail


def test_its_profilers_name_cpu_kernels_and_each_cases_own_peak(farm):
    assert farm.run("metered", "-n0", framework="jittor").outcomes == {"large": "pass", "small": "pass"}
    large, small = (line.split() for line in (farm.folder / "meter").read_text().splitlines())
    assert large[0] == small[0] == "True"
    assert 32 <= int(large[1]) <= 34 and 4 <= int(small[1]) <= 6  # MiB: the copies, and their transpose


@pytest.mark.usefixtures("finished")
def test_the_users_own_cache_and_settings_are_untouched(farm):
    home = Path(farm.environ["HOME"])
    assert sorted(path.name for path in home.rglob("*")) == [".cache", "config.json", "jittor"]
    assert (home / ".cache/jittor/config.json").read_text() == SETTINGS


@pytest.mark.usefixtures("finished")
@pytest.mark.parametrize("damage", ["emptied", "cut short", "cut short while linking", "zeroed in the middle"])
def test_a_damaged_kernel_library_heals(farm, damage):
    library = Path((farm.folder / "library").read_text())
    whole = library.read_bytes()
    rest = bytes(4000) + whole[8000:] if "zeroed" in damage else b""
    library.write_bytes(b"" if damage == "emptied" else whole[:4000] + rest)
    if "linking" in damage:
        library.with_suffix(".so.sum").unlink()
    assert farm.run("own_kernel", framework="jittor").outcomes == {"own-kernel": "pass"}


@pytest.mark.usefixtures("finished")
def test_a_core_that_was_cut_short_heals(farm):
    library = Path((farm.folder / "library").read_text())
    (core,) = next(folder for folder in library.parents if folder.name == "kernels").parent.glob("jittor_core*.so")
    start = core.read_bytes()[:5000]
    core.unlink()  # another run may have it loaded
    core.write_bytes(start)
    assert farm.run("own_kernel", framework="jittor").outcomes == {"own-kernel": "pass"}


@pytest.mark.usefixtures("finished")
def test_without_the_shim_a_kernel_is_built_apart_by_jittors_own_step(farm):
    def slot(*options):
        assert farm.run("own_kernel", *options, framework="jittor").outcomes == {"own-kernel": "pass"}
        return Path((farm.folder / "library").read_text()).parents[1]

    with_shim, stock = slot(), slot("--compile-shim=off")
    assert stock != with_shim
    assert (stock / "compile.py").read_text() == "" and (with_shim / "compile.py").read_text() != ""
