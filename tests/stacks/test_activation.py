"""The steps of `activate`."""

import pytest

from opfarm.errors import Unavailable
from opfarm.stacks.activation import activated, located_step


@pytest.fixture
def nnal(tmp_path):
    script = tmp_path / "the nnal" / "set_env.sh"
    script.parent.mkdir()
    script.write_text('export ATB_OPTIONS="$*"\n')
    return script


def test_an_optional_script_is_sourced_with_its_options(nnal):
    assert activated((f"optional {nnal} --cxx_abi=0 -x",)).environ["ATB_OPTIONS"] == "--cxx_abi=0 -x"


def test_it_may_be_absent_but_may_not_fail(nnal):
    assert "ATB_OPTIONS" in activated((f"optional {nnal}.absent --cxx_abi=0", str(nnal))).environ
    nnal.write_text("false\n")
    with pytest.raises(Unavailable, match="failed"):
        activated((f"optional {nnal}",))


def test_options_stay_text(nnal, tmp_path):
    assert activated((f"optional {nnal} --a=$(id);`id`",)).environ["ATB_OPTIONS"] == "--a=$(id);`id`"


@pytest.mark.parametrize(
    ("step", "located"),
    [("env.sh", "/at/env.sh"), ("optional a b.sh --c", "optional /at/a b.sh --c"), ("module load x", "module load x")],
)
def test_only_a_scripts_path_is_located(step, located):
    assert located_step(step, "/at/{}".format) == located
