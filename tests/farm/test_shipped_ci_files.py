"""From an empty repository to a site, with opfarm from its wheel, a real stack, and one runner that never answers.

.ci/install-farm-tools installs the programs.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib.metadata import version
from pathlib import Path

import pytest
from made_farm import (
    ROOT,
    TORCH,
    describe,
    enlist,
    files_at,
    git,
    push_to_new_remote,
    read_crontab,
    ssh_server,
    stopped_clock,
)

pytestmark = pytest.mark.slow
PATH = f"{ROOT}/.farm-tools/bin:{os.environ['PATH']}"
STAND_IN_ACTION = """
name: stand-in
inputs: {name: {}, path: {}, retention-days: {}}
runs: {using: composite, steps: [{shell: bash, run: '%s'}]}
"""


def execute(*command, **variables):
    environ = {**os.environ, "PATH": PATH, **variables}
    done = subprocess.run(command, env=environ, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    print(done.stdout)
    return done


def need(*programs):
    for program in programs:
        if not shutil.which(program, path=PATH):
            pytest.skip(f"{program} is not installed")


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The wheel, and one cache for all tests, so that ci/opfarm installs it once."""
    folder = tmp_path_factory.mktemp("installed")
    subprocess.run([sys.executable, "-m", "pip", "-q", "wheel", "--no-deps", f"-w{folder}", ROOT], check=True)
    return next(folder.glob("*.whl")), folder / "cache"


@pytest.fixture
def start(opfarm, installed, tmp_path, monkeypatch):
    def make(ci, requirement=None, branch="main"):
        wheel, cache = installed
        # The wheel's dependencies are borrowed. The checkout stays out of sight: .pth files are not read there.
        monkeypatch.setenv("PYTHONPATH", sysconfig.get_path("purelib"))
        monkeypatch.setenv("PIP_NO_DEPS", "1")
        monkeypatch.setenv("PIP_IGNORE_INSTALLED", "1")
        monkeypatch.setenv("XDG_CACHE_HOME", str(cache))
        monkeypatch.setenv("OPFARM_PYTHON", sys.executable)
        opfarm("night", "init", ci, "--opfarm", requirement or wheel, "--timezone=Asia/Shanghai")
        entry = {**TORCH, "versions": [version("torch").partition("+")[0]], "interpreter": sys.executable}
        describe(entry, {**TORCH, "device": "npu"}, branch=branch, timezone="Asia/Shanghai")
        enlist("here", agent=ci, stacks=["*-cpu"])
        enlist("offline", agent=ci, stacks=["*-npu"])
        push_to_new_remote(tmp_path / "remote.git", branch)
        return tmp_path / "remote.git"

    return make


@pytest.fixture
def server(monkeypatch):
    """It answers 404 for all but its `files`, as GitHub's API does for a repository without Pages."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append((self.path, self.headers["Authorization"]))
            self.send_response(200 if self.path in server.files else 404)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(server.files.get(self.path, b""))

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.asked, server.url = {}, [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def assert_reported(remote):
    assert sorted(Path(name).suffix for name in files_at(remote)) == ["", ".json", ".run"]
    git("pull")


def assert_published_and_red(site, log):
    (header,) = json.loads((site / "api/index.json").read_text())["stacks"].values()
    assert (header["runner"], header["counts"]) == ("here", {"pass": 4})
    assert set(re.findall(r"(regression|setup-error|missing)\W+(\w+)", log)) == {("missing", "offline")}
    assert "night is red" in log


def test_github_under_act_without_pages_and_with_them(start, server, tmp_path):
    need("act", "curl")
    remote = start("github")
    act = ["act", "schedule", "--action-offline-mode", "--no-cache-server", "--container-daemon-socket=-"]
    act += ["--artifact-server-addr=127.0.0.1", "--cache-server-addr=127.0.0.1", "--secret=GITHUB_TOKEN=made-up"]
    act += [
        "-P",
        "ubuntu-latest=-self-hosted",
        f"--env=GITHUB_API_URL={server.url}",
        "--env=GITHUB_REPOSITORY=lab/farm",
    ]
    settings = {"ACT_DISABLE_VERSION_CHECK": "1", "XDG_CONFIG_HOME": str(tmp_path)}
    (tmp_path / "act").mkdir()
    (tmp_path / "act/actrc").touch()

    # act routes no labels for each entry of a matrix, so the offline runner's job is filtered out.
    only = ["-P", "self-hosted=-self-hosted", "-P", "opfarm-here=-self-hosted", "--matrix=runner:here"]
    night = execute(*act, *only, "-W", ".github/workflows/night.yml", **settings)
    assert night.returncode == 0 and "opfarm-offline" in night.stdout
    assert_reported(remote)

    workflow = Path(".github/workflows/morning.yml")
    actions = {
        "upload-artifact": f"cp -r site {tmp_path}/download",
        "upload-pages-artifact": f"cp -r site {tmp_path}/staged",
        "deploy-pages": f"curl -sf {server.url}/repos/lab/farm/pages && mv {tmp_path}/staged {tmp_path}/pages",
    }
    for action, command in actions.items():
        (tmp_path / action).mkdir()
        (tmp_path / action / "action.yml").write_text(STAND_IN_ACTION % command)
        reference = next(word for word in workflow.read_text().split() if word.startswith(f"actions/{action}@"))
        act.append(f"--local-repository={reference}={tmp_path / action}")
    morning = execute(*act, "-W", workflow, **settings)
    assert morning.returncode == 1 and server.asked[0] == ("/repos/lab/farm/pages", "Bearer made-up")
    assert_published_and_red(tmp_path / "download", morning.stdout)

    Path("runners/offline.json").unlink()
    assert execute(*act, "-W", workflow, **settings).returncode == 0 and not (tmp_path / "pages").exists()
    server.files["/repos/lab/farm/pages"] = b'{"build_type": "workflow"}'
    assert execute(*act, "-W", workflow, **settings).returncode == 0 and (tmp_path / "pages/index.html").exists()


def test_gitlab_under_gitlab_ci_local(start, tmp_path):
    need("gitlab-ci-local", "rsync")
    remote = start("gitlab")
    git("remote", "set-head", "origin", "main")
    local = ["gitlab-ci-local", "--force-shell-executor", "--shell-isolation", "--no-color", f"--home={tmp_path}"]

    # It routes no tags, so the offline runner's job reads its script and runs none of it.
    (tmp_path / "offline.sh").write_text('[ "${OPFARM_RUNNER:-}" != offline ] || { cat >/dev/null; exit 1; }')

    def pipeline(phase, source="schedule"):
        variables = f"--variable=OPFARM_PHASE={phase}", f"--variable=CI_PIPELINE_SOURCE={source}"
        return execute(*local, *variables, BASH_ENV=str(tmp_path / "offline.sh"))

    assert "ci/opfarm" not in pipeline("night", "merge_request_event").stdout
    assert "opfarm-offline" in pipeline("night").stdout
    assert_reported(remote)
    morning = pipeline("morning")
    assert morning.returncode == 1
    assert_published_and_red(Path("public"), morning.stdout)


def test_the_cron_lines_with_a_git_host_over_ssh_and_a_package_mirror(start, installed, server, tmp_path):
    """In cron's own bare environment, and on a host whose default branch is master."""
    wheel = installed[0]
    server.files = {"/simple/opfarm/": f'<a href="/{wheel.name}"></a>'.encode(), f"/{wheel.name}": wheel.read_bytes()}
    remote = start("cron", f"opfarm=={version('opfarm')}", "master")
    edited = Path("ci/crontab").read_text().replace("#PIP_INDEX_URL=https://MIRROR", f"PIP_INDEX_URL={server.url}")
    edited = edited.replace("#OPFARM_PYTHON=/path/to/python3", f"OPFARM_PYTHON={sys.executable}")
    variables, ((_, night), (_, morning)) = read_crontab(edited)
    variables |= {name: os.environ[name] for name in ("PYTHONPATH", "PIP_NO_DEPS", "PIP_IGNORE_INSTALLED")}
    variables |= {"FARM": Path.cwd(), "OPFARM_RUNNER": "here", "HOME": tmp_path, "PATH": stopped_clock(tmp_path)}
    cron = ["env", "-i", "PIP_CONFIG_FILE=/dev/null", *(f"{name}={value}" for name, value in variables.items())]
    with ssh_server(tmp_path) as ssh:
        client, _, account = ssh.rpartition(" ")
        git("config", "core.sshCommand", client)
        git("remote", "set-url", "origin", f"{account}:{remote}")
        assert execute(*cron, "NOW=10:00 UTC", "sh", "-c", night).returncode == 0
        judged = execute(*cron, "NOW=22:00 UTC", "sh", "-c", morning)
        assert_reported(remote)
    assert (f"/{wheel.name}", None) in server.asked
    assert_published_and_red(Path("site"), judged.stdout)
    assert "wrote .gitlab-ci.yml" in execute(*cron, "ci/opfarm", "night", "init", "gitlab", "--opfarm=x").stdout


@pytest.mark.parametrize("linter", [["actionlint"], ["zizmor", "--offline", "--strict-collection", "."]])
def test_the_workflows_pass_the_linters(opfarm, linter):
    need(linter[0])
    opfarm("night", "init", "github", "--opfarm=x", "--timezone=Asia/Shanghai")
    git("init")
    assert execute(*linter).returncode == 0
