"""The script that stands in for Jittor's compile step, with the real g++ and headers that are quick to compile."""

import ctypes
import os
import shutil
import subprocess
import sys

import pytest

from opfarm.worker.jittor import compile_shim

pytestmark = pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
STOCK = """
import os, subprocess, sys
if "jittor_utils" not in sys.modules:
    open(os.path.dirname(sys.argv[0]) + "/stock-runs", "a").write(".")
else:
    sys.argv.append("-DTUNED")
assert subprocess.call([sys.argv[1].partition("=")[2], *sys.argv[2:]]) == 0
"""


class Compiles:
    def __init__(self, folder):
        self.folder, self.shared, self.numbers = folder, folder / "shared", {}
        (folder / "var.h").write_text("#pragma once\nconst int from_var = 100;\n")
        (folder / "extra.h").write_text("#pragma once\nconst int from_extra = 20;\n")
        (folder / "asm_tuner.py").write_text(STOCK)
        (folder / "stock-runs").touch()

    def __call__(self, value, *headers, slot="0", flags=()):
        """What the kernel returns, or the compiler's words."""
        number = self.numbers.setdefault((value, headers, slot), len(self.numbers))
        script, source = self.folder / slot / "compile.py", self.folder / f"k{number}_op.cc"
        script.parent.mkdir(exist_ok=True)
        shutil.copy(compile_shim.__file__, script)
        includes = "".join(f'#include "{header}"\n' for header in headers)
        source.write_text(f'#define JIT 1\n{includes}extern "C" int run() {{ return {value}\n; }}\n')
        library = source.with_suffix(".so")
        flags = ["-Wall", "-shared", "-fPIC", f"-I{self.folder}", *flags]
        command = [self.folder / "asm_tuner.py", "--cc_path=g++", source, *flags, "-o", library]
        done = subprocess.run([sys.executable, "-SE", script, *command], capture_output=True, text=True)
        return done.stderr if done.returncode else ctypes.CDLL(library).run()

    @property
    def stock_runs(self):
        return len((self.folder / "stock-runs").read_text())

    def precompile(self, *headers):
        uses = range(compile_shim.SHORT_USES)
        assert [self(f"from_var - 100 + {n}", *headers) for n in uses] == list(uses)
        (header,) = self.shared.glob("*.gch")
        return header


@pytest.fixture
def compiles(tmp_path):
    return Compiles(tmp_path)


def test_a_precompiled_header_hides_no_missing_include_and_the_error_is_the_stock_commands(compiles):
    compiles.precompile("extra.h", "var.h")
    assert (compiles("from_extra", "extra.h", "extra.h", "var.h"), compiles.stock_runs) == (20, 0)
    assert "from_extra" in compiles("from_extra", "var.h")
    assert compiles.stock_runs == 1


def test_a_longer_prefix_is_precompiled_in_its_order_and_spares_the_shorter(compiles):
    (compiles.folder / "ops").mkdir()
    (compiles.folder / "ops/op_register.h").write_text("#pragma once\nconst int registered = from_var + 1;\n")
    header = compiles.precompile("var.h", "ops/op_register.h")
    assert header.with_suffix("").read_text().endswith('"var.h"\n#include "ops/op_register.h"\n')
    assert (compiles("registered", "var.h", "ops/op_register.h"), compiles.stock_runs) == (101, 0)
    assert "from_var" in compiles("registered", "ops/op_register.h", "var.h")


def test_a_header_that_is_damaged_during_a_run_is_made_again(compiles):
    header = compiles.precompile("var.h")
    assert compiles(9, "var.h") == 9
    os.truncate(header, 5000)
    assert [compiles(number, "var.h") for number in range(8)] == list(range(8))
    assert header.stat().st_size > 5000
    assert compiles.stock_runs == 1


def test_a_flipped_bit_in_a_header_does_not_reach_a_kernel(compiles):
    (compiles.folder / "extra.h").write_text("#pragma once\nconst int from_extra = 0x12345678;\n")
    header = compiles.precompile("extra.h", "var.h")
    whole = header.read_bytes()
    assert b"\x78\x56\x34\x12" in whole
    header.write_bytes(whole.replace(b"\x78\x56\x34\x12", b"\x79\x56\x34\x12"))
    assert compiles("from_extra", "extra.h", "var.h", slot="1") == 0x12345678


def test_the_second_try_of_an_error_is_a_real_compile(compiles):
    assert "mended" in compiles("mended", "var.h")
    (compiles.folder / "var.h").write_text("const int mended = 5;\n")
    assert compiles("mended", "var.h") == 5


def test_an_error_that_recurs_is_told_in_the_stock_words_and_another_is_confirmed_anew(compiles):
    first, second = compiles("first", "var.h"), compiles("first", "var.h")
    assert ("AssertionError" in second, second, compiles.stock_runs) == (True, first, 1)
    (compiles.folder / "var.h").write_text("void first();\n")
    assert "not declared" not in compiles("first", "var.h")
    assert compiles.stock_runs == 2


def test_each_link_error_is_the_stock_commands(compiles):
    flags = [f"-L{compiles.folder}", "-lone", "-lother"]
    assert "find -lone" in compiles(1, flags=flags)
    (compiles.folder / "libone.a").write_text("!<arch>\n")
    said = compiles(1, flags=flags)
    assert ("find -lone" in said, "find -lother" in said, compiles.stock_runs) == (False, True, 2)


def test_a_killed_compiler_is_not_remembered(compiles):
    (compiles.folder / "cc1plus").write_text("#!/bin/sh\nkill -9 $$\n")
    (compiles.folder / "cc1plus").chmod(0o755)
    for tries in (1, 2):
        assert "Killed" in compiles(1, flags=[f"-B{compiles.folder}"])
        assert compiles.stock_runs == tries


def test_a_warning_that_is_made_an_error_is_not_hidden(compiles):
    (compiles.folder / "var.h").write_text('#include <cstdio>\n#pragma GCC diagnostic error "-Wformat-extra-args"\n')
    assert "too many arguments" in compiles('printf("x", 1)', "var.h")
    assert compiles("4; int unused") == 4
    assert "unused variable" in compiles("4; int unused", flags=["-Werror"])


def test_a_shared_kernel_is_believed_only_if_it_is_whole(compiles):
    assert compiles(7) == 7
    (entry,) = compiles.shared.iterdir()
    whole = entry.read_bytes()
    entry.write_bytes(whole[:-9] + b"\xff" + whole[-8:])
    assert compiles(7, slot="1") == 7
    assert not entry.read_bytes().startswith(whole[:-9] + b"\xff")


def test_a_kernel_that_asks_for_it_goes_through_jittors_tuner(compiles):
    assert compiles("TUNED // @begin") == 1
    assert compiles.stock_runs == 0
