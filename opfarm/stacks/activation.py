"""The steps that set up a stack's environment: scripts to source, and `module` commands."""

import re
import shlex
from collections.abc import Callable
from dataclasses import replace

from opfarm.errors import Unavailable
from opfarm.stacks.host import Host, parse_environment

_OPTIONAL_STEP = re.compile(r"optional +(?P<script>.+?)(?P<options>(?: +-\S+)*)")


def is_module_command(step: str) -> bool:
    return step.startswith("module ")


def shell_word(path: str) -> str:
    """Quoted, but for a leading `~/`."""
    return f"~/{shlex.quote(path[2:])}" if path.startswith("~/") else shlex.quote(path)


def located_step(step: str, locate: Callable[[str], str]) -> str:
    """With its script's path passed through `locate`."""
    if optional := _OPTIONAL_STEP.fullmatch(step):
        return f"optional {locate(optional['script'])}{optional['options']}"
    return step if is_module_command(step) else locate(step)


def _command_of(step: str) -> str:
    if optional := _OPTIONAL_STEP.fullmatch(step):
        script = shell_word(optional["script"])
        return f"{{ [ ! -e {script} ] || source {script} {shlex.join(optional['options'].split())}; }}"
    return shlex.join(step.split()) if is_module_command(step) else f"source {shell_word(step)}"


def after_activation(steps: tuple[str, ...], script: str) -> list[str]:
    """The command that runs `script` in a fresh shell after `steps`: scripts, optional ones, and `module` commands."""
    login = ["--login"] if any(map(is_module_command, steps)) else []  # the profile defines `module`
    return ["bash", *login, "-c", " && ".join([*map(_command_of, steps), script])]


def activated(steps: tuple[str, ...], host: Host | None = None) -> Host:
    """`host`, or else this machine, with the environment that `steps` leave."""
    host, mark = host or Host(), "opfarm-environment:"
    if not steps:
        return host
    status, output = host.run(*after_activation(steps, f"{{ set +x; }} 2>/dev/null && printf {mark} && env -0"))
    said, found, variables = output.partition(mark)
    if not found:  # what a script prints may hold its secrets, so that goes in the log alone
        absent = [step for step in steps if f"{step}: No such file" in said]
        cause = f"there is no activation script {absent[0]}" if absent else f"sourcing {', '.join(steps)} failed"
        raise Unavailable(cause if absent else f"{cause}, with status {status}", said)
    return replace(host, environ=parse_environment(variables))
