"""Places to launch into: a loopback sshd, a two-node Slurm, and a prefix that stands in for a container."""

import contextlib
import os
import pwd
import shlex
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from farm import OPFARM, Farm, eventually

from opfarm.stacks.launch.tries import PAUSES

CONTAINER = "env -i PATH=/usr/bin:/bin"  # like `docker exec -i`, it passes on its arguments and no variable
NODE, SPARE_NODE = "node-seventeen", "node-eighteen"
SEVERING_OPS = Path(__file__).with_name("severing_ops")


class FarFarm(Farm):
    """The framework and the cards exist only after an activation script, which only the far side sources."""

    def __init__(self, folder):
        super().__init__(folder)
        self.environ[PAUSES] = "0 0 0 0 0"
        self.script = folder / "set env.sh"
        self.script.write_text("echo activating; read -t 0.01 nothing; :\n")
        far = Farm(folder, "mock_torch", MACHINE=self.machine).environ
        self.export(**{name: far[name] for name in ("SCRATCH", "XDG_CACHE_HOME", "MACHINE", "PYTHONPATH", "PATH")})

    def export(self, **variables):
        with self.script.open("a") as script:
            script.writelines(f"export {name}={shlex.quote(value)}\n" for name, value in variables.items())

    def launch(self, launcher, *options):
        far = [f"--launcher={launcher}", f"--python={sys.executable}", f"--activate={self.script}"]
        return self.start(self.command([*OPFARM, "run"], "faults", *far, *options), self.folder)

    def run_behind(self, launcher, *options):
        return self.finish(self.launch(launcher, *options))

    def launched(self, name):
        """This farm's processes of that name."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.name() == name and process.environ().get("MACHINE") == self.machine:
                    found.append(process)
        return found


def press_ctrl_c(process):
    os.killpg(process.pid, signal.SIGINT)


def kill_group(process):
    os.killpg(process.pid, signal.SIGKILL)


def _programs(*names):
    paths = [shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin:/sbin") for name in names]
    if not all(paths):
        pytest.skip(f"there is no {names[paths.index(None)]}")
    return paths


@contextlib.contextmanager
def _serving(*command, **options):
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, **options) as server:
        try:
            yield server
        finally:
            server.terminate()


@contextlib.contextmanager
def ssh_server(folder):
    sshd, ssh, keygen = _programs("sshd", "ssh", "ssh-keygen")
    for key in ("host", "user"):
        subprocess.run([keygen, "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    if os.getuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)  # root's sshd drops its privileges into this
    (folder / "known").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    (folder / "config").write_text(
        f"Host far-box\nHostName 127.0.0.1\nPort {port}\nIdentityFile {folder}/user\nIdentitiesOnly yes\n"
        f"IdentityAgent none\nUserKnownHostsFile {folder}/known\nBatchMode yes\n"
    )
    settings = [f"ListenAddress=127.0.0.1:{port}", f"AuthorizedKeysFile={folder}/user.pub", "StrictModes=no"]
    settings += [f"PidFile={folder}/pid", "PasswordAuthentication=no", "KbdInteractiveAuthentication=no"]
    with _serving(sshd, "-De", "-f", os.devnull, "-h", folder / "host", *(f"-o{line}" for line in settings)):
        assert eventually((folder / "pid").exists, 30)
        yield f"{ssh} -F {folder}/config {pwd.getpwuid(os.getuid()).pw_name}@far-box"


class Cluster:
    def __init__(self, folder, namespace):
        self.prefix = ["nsenter", f"--target={namespace}", "--net", "--uts", "env", f"SLURM_CONF={folder}/slurm.conf"]
        self.launcher = shlex.join([*self.prefix, "srun", "--partition=night-shift", "--gres=dcu:1", "--time=5"])

    def ask(self, *command):
        return subprocess.run([*self.prefix, *command], capture_output=True, text=True).stdout.split()

    def jobs(self, field="%T"):
        return sorted(self.ask("squeue", "--noheader", f"--format={field}"))

    @contextlib.contextmanager
    def closed(self):
        """Jobs wait in the queue meanwhile."""
        self.ask("scontrol", "update", "PartitionName=night-shift", "State=DOWN")
        try:
            yield
        finally:
            self.ask("scontrol", "update", "PartitionName=night-shift", "State=UP")

    @contextlib.contextmanager
    def drained(self):
        """New jobs go to the spare node meanwhile."""
        self.ask("scontrol", "update", f"NodeName={NODE}", "State=DRAIN", "Reason=test")
        try:
            yield
        finally:
            self.ask("scontrol", "update", f"NodeName={NODE}", "State=RESUME")


_SLURM_CONF = """\
ClusterName=trial
SlurmctldHost={node}(127.0.0.1)
AuthInfo=socket={folder}/munge
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd-%n.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/slurmd-%n.log
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1
SlurmdParameters=config_overrides
MailProg=/bin/true
GresTypes=dcu
NodeName={node} NodeAddr=127.0.0.1 CPUs=2 Gres=dcu:1 Weight=1
NodeName={spare} NodeAddr=127.0.0.1 Port=6819 CPUs=2 Gres=dcu:1 Weight=2
PartitionName=night-shift Nodes=ALL Default=YES
"""


@contextlib.contextmanager
def slurm_cluster(folder):
    """With one DCU on each node, in a network of its own. Slurm's look-ups need an address besides 127.0.0.1."""
    munged, slurmctld, slurmd, ip, *_ = _programs("munged", "slurmctld", "slurmd", "ip", "srun", "unshare", "nsenter")
    if subprocess.run(["unshare", "--net", "--uts", "true"], capture_output=True).returncode:
        pytest.skip("a network namespace needs root")
    (folder / "slurm.conf").write_text(_SLURM_CONF.format(folder=folder, node=NODE, spare=SPARE_NODE))
    (folder / "gres.conf").write_text("Name=dcu Count=1 Flags=CountOnly\n")
    (folder / "key").write_bytes(os.urandom(128))
    (folder / "key").chmod(0o600)
    munge = [munged, "--foreground", "--force", f"--socket={folder}/munge"]
    munge += [f"--{name}-file={folder}/{name}" for name in ("key", "pid", "seed")]
    network = f'{ip} link set lo up && {ip} address add 127.0.0.2/8 dev lo && hostname {NODE} && exec "$@"'
    with contextlib.ExitStack() as servers:
        holder = servers.enter_context(_serving("unshare", "--net", "--uts", "sh", "-c", network, "sh", *munge))
        assert eventually((folder / "munge").exists, 30)
        cluster = Cluster(folder, holder.pid)
        for daemon in ([slurmctld], [slurmd, "-N", NODE], [slurmd, "-N", SPARE_NODE]):
            servers.enter_context(_serving(*cluster.prefix, *daemon, "-D", cwd=folder))
        assert eventually(lambda: cluster.ask("sinfo", "--noheader", "--format=%T") == ["idle"], 60)
        try:
            yield cluster
        finally:
            cluster.ask("scancel", "--partition=night-shift")
