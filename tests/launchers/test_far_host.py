import os
import shutil
import socket
import sys
from dataclasses import replace

import pytest
from far_sides import CONTAINER
from farm import STAND_INS
from opfarm.devices.cuda import KIND as CUDA

from opfarm.engine import memory
from opfarm.engine.card_locks import CardLocks, CardPlace
from opfarm.errors import SetupError, UsageError
from opfarm.runs.privacy import Scrubber
from opfarm.stacks.host import HUNG, Host
from opfarm.stacks.launch.link import close_links, reach
from opfarm.stacks.launch.multiplexer import Multiplexer, Severed

PYTHON = shutil.which(os.environ.get("OPFARM_TEST_PYTHON38", "")) or os.path.realpath(sys.executable)  # no packages


@pytest.fixture
def host():
    yield reach(f"{CONTAINER} MACHINE=far", PYTHON, ())
    close_links()


def test_it_is_observed_in_the_launchers_environment(host):
    assert host.environ == {"PATH": "/usr/bin:/bin", "MACHINE": "far"}
    assert host.run("sh", "-c", 'echo "$MACHINE $0"; exit 3', "it's $a; b") == (3, "far it's $a; b\n")
    assert host.run("no-such-tool")[0] == 127
    assert host.run("sleep", "60", seconds=0.01)[0] == HUNG
    assert host.glob("/proc/memin*") == ["/proc/meminfo"]
    assert host.cores() == Host().cores()
    assert memory.available(host) > 0


def test_a_stalled_process_holds_up_no_other_and_bytes_arrive_whole(host):
    data, echo = os.urandom(8 << 20), host.spawn("cat")
    with echo.stdin, echo.stdout, echo.stderr:
        echo.stdin.write(data)
        assert host.run("true") == (0, "")
        echo.stdin.close()
        assert echo.stdout.read() == data


def test_one_stacks_activation_does_not_reach_another(tmp_path):
    (tmp_path / "env.sh").write_text("export TOOLKIT=8\n")
    try:
        first, second = reach(CONTAINER, PYTHON, (str(tmp_path / "env.sh"),)), reach(CONTAINER, PYTHON, ())
    finally:
        close_links()
    assert first.link is second.link
    assert (first.environ["TOOLKIT"], second.environ.get("TOOLKIT")) == ("8", None)
    with pytest.raises(SetupError, match="connection was lost"):
        first.read("/proc/meminfo")


def test_nvidias_bindings_are_sent_along(host, monkeypatch):
    assert CUDA.probe(host).problems == CUDA.probe(Host(host.environ)).problems
    monkeypatch.delitem(sys.modules, "pynvml")
    monkeypatch.syspath_prepend(STAND_INS)
    found = CUDA.probe(replace(host, environ={**host.environ, "CUDA_VISIBLE_DEVICES": "1"}))
    assert [card.id for card in found.cards] == ["GPU-far-1"]


def test_a_card_of_another_machine_is_locked_there_until_the_link_ends(host, tmp_path, monkeypatch):
    monkeypatch.setattr("opfarm.engine.card_locks.LOCK_FOLDER", str(tmp_path))
    place, ours, theirs = CardPlace("another-machine", "npu-0"), CardLocks(), CardLocks()
    assert ours.take(place, host) and ours.take(place, Host())
    assert not theirs.take(place, Host())
    close_links()
    assert theirs.take(place, Host())
    ours.release()
    theirs.release()


@pytest.mark.parametrize(
    ("launcher", "python", "steps", "cause"),
    [
        ("ssh 'box", PYTHON, (), "no closing quotation"),
        (" ", PYTHON, (), "is empty"),
        ("cd /x && env", PYTHON, (), "no shell runs the launcher"),
        ("no-such-launcher -i", PYTHON, (), "no-such-launcher, is not on this machine"),
        ("false", PYTHON, (), "false ended with status 1"),
        ("""sh -c '"$0" </dev/null'""", PYTHON, (), "docker needs -i"),
        (CONTAINER, "no-such-python", (), "interpreter does not run"),
        (CONTAINER, PYTHON, ("/no/such/script",), "activation step failed"),
    ],
)
def test_a_launch_that_fails_names_the_cause(launcher, python, steps, cause):
    with pytest.raises((SetupError, UsageError), match=cause):
        reach(launcher, python, steps)
    close_links()


@pytest.mark.parametrize(("heard", "cause"), [(b"", "silent"), (b"0: a line with a label\n", "garbled")])
def test_a_link_that_stays_open_but_carries_no_frame_is_severed(heard, cause):
    near, far = socket.socketpair()
    with far, pytest.raises(Severed, match=cause):
        far.sendall(heard)
        descriptor = near.detach()  # its heartbeat goes on writing there
        Multiplexer(descriptor, descriptor, silence=0.1).listen()


def test_the_launchers_words_and_the_far_names_are_scrubbed():
    launcher = "ssh lihua@gateway srun --account=lab-42 --gres=dcu:1 -p night-shift"
    far = {"HOSTNAME": "node7.example", "SSH_CONNECTION": "192.0.2.1 5022 192.0.2.7 22", "XDG_CACHE_HOME": "/scratch/l"}
    scrub = Scrubber(far, launchers=["", launcher])
    assert scrub(f"{launcher} failed") == "<launcher> failed"
    assert scrub("lihua, gateway, lab-42, night-shift") == ", ".join(["<launcher>"] * 4)
    assert scrub("node7 at 192.0.2.7: /scratch/l/opfarm/x/k.cc") == "<host> at <address>: <cache>/k.cc"
    assert scrub("dcu 192 of 22") == "dcu 192 of 22"


@pytest.mark.parametrize(
    ("groups", "folder", "limit", "used"),
    [
        ("0::/job/step", "job", "memory.max", "anon"),
        ("4:memory:/job/step", "memory/job", "memory.limit_in_bytes", "total_rss"),
    ],
)
def test_a_jobs_memory_limit_counts(groups, folder, limit, used):
    class Job(Host):
        def read(self, path):
            files = {"/proc/meminfo": "MemAvailable:  9999 kB", "/proc/self/cgroup": groups}
            files |= {
                f"/sys/fs/cgroup/{folder}/{limit}": "900\n",
                f"/sys/fs/cgroup/{folder}/memory.stat": f"{used} 200",
            }
            return files.get(path, "")

    assert memory.available(Job()) == 700
