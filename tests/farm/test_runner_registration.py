"""Against stand-ins for the agents' programs, which refuse what the real ones refuse, and for GitLab's API."""

import json
import os
import pwd
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from made_farm import CPU

from opfarm.farm.runners.runner import Device, Runner

ACCESS, ISSUED = "access-token-0123", "issued-token-4567"
URL = "https://github.example/lab/farm"
IS_REFUSED_ROOT = '[ "$(id -u)" = 0 ] && [ -z "$RUNNER_ALLOW_RUNASROOT" ]'
SYSTEM = {"sudo": 'USER_ID=0 exec env -u RUNNER_ALLOW_RUNASROOT "$@"', "id": 'echo "$USER_ID"'}
PROGRAMS = {
    # GitHub's config.sh and run.sh refuse root, the second with status 0. The service starts the listener unchecked.
    "run.sh": f"""
        if {IS_REFUSED_ROOT}; then echo "Must not run interactively with sudo"; else echo "Listening for Jobs"; fi""",
    "config.sh": f"""
        if {IS_REFUSED_ROOT}; then echo "Must not run with sudo"; exit 1; fi
        [ "$ACTIONS_RUNNER_INPUT_PAT" = {ACCESS} ] || {{ echo "bad token $ACTIONS_RUNNER_INPUT_PAT"; exit 1; }}
        if [ "$1" = remove ]; then [ ! -e .service ] && rm .runner; else [ ! -e .runner ] && touch .runner; fi""",
    "svc.sh": """
        [ "$(id -u)" = 0 ] || { echo "Must run as sudo"; exit 1; }
        [ ! -e broken ] || exit 1
        case $1 in
            install) [ ! -e .service ] && echo "$2" > .service;;
            start) cp .service listening-as;;
            stop) [ -e .service ] && rm -f listening-as;;
            uninstall) rm .service;;
        esac""",
    "gitlab-runner": f"""
        case $(id -u):$* in
            0:install*--user=?* | 0:install*--init-user=?*) ;;
            *:install*) echo "Please specify user that will run gitlab-runner service"; exit 1;;
        esac
        [ "$1" != register ] || {{ [ "$CI_SERVER_TOKEN" = {ISSUED} ] && [ ! -e "${{0%/*}}/broken" ]; }} ||
            {{ echo "cannot verify $CI_SERVER_TOKEN"; exit 1; }}""",
}


@pytest.fixture(params=["root", "nobody"])
def user(request, monkeypatch):
    """Whoever runs the tests, opfarm and the stand-ins see this one, as after `su`."""
    number = pwd.getpwnam(request.param).pw_uid
    monkeypatch.setattr(os, "geteuid", lambda: number)
    monkeypatch.setenv("USER_ID", str(number))
    monkeypatch.setenv("LOGNAME", "before-su")
    monkeypatch.delenv("RUNNER_ALLOW_RUNASROOT", raising=False)
    return request.param


@pytest.fixture
def agent(tmp_path, monkeypatch, user):
    folder = tmp_path / "an agent"
    folder.mkdir()
    for name, text in (SYSTEM | PROGRAMS).items():
        logged = "" if name in SYSTEM else f'echo "{name} $*$OPFARM_TOKEN" >> "{folder}/calls"'
        (folder / name).write_text(f"#!/bin/sh\n{logged}\n{text}\n")
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    monkeypatch.setenv("OPFARM_TOKEN", ACCESS)
    monkeypatch.setattr("opfarm.commands.runner.probe_runner", lambda name, agent, *_: Runner(name, agent, "x", [CPU]))
    return folder


def calls(agent):
    log = agent / "calls"
    text = log.read_text() if log.exists() else ""
    log.unlink(missing_ok=True)
    assert ACCESS not in text and ISSUED not in text
    return text.splitlines()


@pytest.fixture
def gitlab(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
            status, said = 404, {"message": "404 Not Found"}
            if self.headers["Authorization"] != f"Bearer {ACCESS}":
                status, said = 401, {"message": self.headers["Authorization"]}
            elif (self.command, self.path) == ("GET", "/api/v4/projects/lab%2Ffarm"):
                status, said = 200, {"id": 7}
            elif (self.command, self.path) == ("POST", "/api/v4/user/runners"):
                server.runners["/api/v4/runners/3"] = [*server.runners.get("/api/v4/runners/3", ()), body]
                status, said = 201, {"id": 3, "token": ISSUED}
            elif self.command == "DELETE" and server.runners.pop(self.path, None):
                status = 204
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(said).encode() * (status != 204))

        do_GET = do_POST = do_DELETE = answer

        def log_message(self, *arguments):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.runners, server.url = {}, f"http://127.0.0.1:{server.server_port}/lab/farm"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_github_is_registered_once_and_removed(opfarm, agent, user):
    register = "runner", "register", "box", "--github", URL, "--agent", agent
    status, out, _ = opfarm(*register)
    assert status == 0 and ACCESS not in out and ("will run as root" in out) == (user == "root")
    assert (agent / "listening-as").read_text() == f"{user}\n"
    assert calls(agent) == [
        f"config.sh --unattended --replace --url {URL} --name box --labels opfarm-box,x,cpu,cpu-test",
        f"svc.sh install {user}",
        "svc.sh start",
    ]
    assert (opfarm(*register).status, calls(agent)) == (0, ["svc.sh start"])
    assert json.loads(opfarm("runner", "list", "--json").out)["last_report"] is None
    assert opfarm("runner", "remove", "box").status == 0
    assert calls(agent) == ["svc.sh stop", "svc.sh uninstall", "config.sh remove"]
    assert opfarm("runner", "list").out == ""


def test_only_opfarms_own_calls_allow_root(opfarm, agent, user):
    assert opfarm("runner", "register", "box", "--github", URL, "--agent", agent).status == 0
    for script in ("./config.sh", "./run.sh"):
        by_hand = subprocess.run([script], cwd=agent, capture_output=True, text=True)
        assert ("Must not run" in by_hand.stdout) == (user == "root")


def test_a_new_card_changes_the_labels(opfarm, agent, monkeypatch):
    register = "runner", "register", "box", "--github", URL, "--agent", agent
    opfarm(*register)
    changed = Runner("box", "github", "aarch64", [Device("npu", "Ascend310P3", "310P, $(x)")])
    monkeypatch.setattr("opfarm.commands.runner.probe_runner", lambda *_: changed)
    assert opfarm(*register).status == 0
    assert calls(agent)[-3].endswith("--labels opfarm-box,aarch64,npu,npu-310p-x")


def test_a_failed_registration_is_unlisted_and_goes_on_later(opfarm, agent):
    register = "runner", "register", "box", "--github", URL, "--agent", agent
    (agent / "broken").touch()
    assert opfarm(*register).status == 2 and not Path("runners").exists()
    (agent / "broken").unlink()
    assert opfarm(*register).status == 0
    assert sum(call.startswith("config.sh") for call in calls(agent)) == 1


def test_an_agent_that_serves_another_repository_is_left_alone(opfarm, agent):
    (agent / ".runner").touch()
    assert "serves something else" in opfarm("runner", "register", "box", "--github", URL, "--agent", agent).err
    assert not calls(agent)


def test_gitlab_gets_one_protected_runner_even_after_a_failure(opfarm, agent, gitlab, tmp_path):
    register = "runner", "register", "box", "--gitlab", gitlab.url
    (agent / "broken").touch()
    assert "cannot verify <secret>" in opfarm(*register).err
    (agent / "broken").unlink()
    assert [opfarm(*register).status for _ in range(2)] == [0, 0]
    ((created,),) = gitlab.runners.values()
    assert (created["project_id"], created["access_level"], created["run_untagged"]) == (7, "ref_protected", False)
    assert "opfarm-box" in created["tag_list"]
    assert [call.split()[1] for call in calls(agent)] == ["register", "register", "install", "start", "start"]
    written = [path for folder in ("farm", "state") for path in (tmp_path / folder).rglob("*") if path.is_file()]
    assert not any("-token-" in path.read_text() for path in written)
    assert (opfarm("runner", "remove", "box").status, gitlab.runners) == (0, {})


def test_a_dry_run_needs_no_token_and_changes_nothing(opfarm, agent, gitlab, tmp_path, monkeypatch):
    monkeypatch.delenv("OPFARM_TOKEN")
    for how in (["--github", URL, "--agent", agent], ["--gitlab", gitlab.url], ["--cron"]):
        assert "would write runners/box.json" in opfarm("runner", "register", "box", "--dry-run", *how).out
    assert not (calls(agent) or gitlab.runners or Path("runners").exists() or (tmp_path / "state").exists())
    assert "OPFARM_TOKEN" in opfarm("runner", "register", "box", "--gitlab", gitlab.url).err


def test_a_refused_token_is_not_repeated(opfarm, agent, gitlab, monkeypatch):
    monkeypatch.setenv("OPFARM_TOKEN", "wrong-token")
    for how in (["--github", URL, "--agent", agent], ["--gitlab", gitlab.url]):
        status, out, err = opfarm("runner", "register", "box", *how)
        assert status == 2 and "<secret>" in err and "wrong-token" not in out + err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["../box", "--cron"], "cannot name a runner"),
        (["box", "--cron", "--stack", "*-npu"], "matches no stack"),
        (["box", "--github", "http://github.example/lab/farm"], "https://"),
        (["box", "--github", "https://me:hunter2@github.example/lab/farm"], "no user, token"),
        (["box", "--github", "https://github.example/lab"], "its owner and its name"),
        (["box", "--github", URL, "--agent", "nowhere"], "has no config.sh"),
    ],
)
def test_bad_input_is_named(opfarm, agent, arguments, cause):
    status, _, err = opfarm("runner", "register", "--dry-run", *arguments)
    assert status == 2 and cause in err and "hunter2" not in err


def test_this_machine_is_probed(opfarm):
    assert opfarm("runner", "register", "box", "--cron").status == 0
    assert "cpu" in json.loads(opfarm("runner", "list", "--json").out)["labels"]
