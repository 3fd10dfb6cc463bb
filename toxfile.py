"""Gives tox an environment for each stack in matrix.yaml. tox must run in the Python that has opfarm."""

import sys
from functools import cache
from pathlib import Path
from typing import Any

from tox.config.loader.memory import MemoryLoader
from tox.config.sets import ConfigSet, EnvConfigSet
from tox.config.types import Command, EnvList
from tox.execute.local_sub_process import LocalSubProcessExecutor
from tox.plugin import impl
from tox.report import HandledError
from tox.session.state import State
from tox.tox_env.register import ToxEnvRegister
from tox.tox_env.runner import RunToxEnv

try:
    from opfarm.errors import UsageError, unknown
    from opfarm.stacks.matrix_file import load_specs
    from opfarm.stacks.spec import StackSpec
except ImportError as error:
    raise HandledError(f"{error}: install tox beside opfarm, with `pip install -e '.[tox]'`") from error

MATRIX = Path(__file__).with_name("matrix.yaml")


class StackEnv(RunToxEnv):
    """It installs nothing: `pytest --stack` builds the stack, so that a failed install is recorded as a run."""

    _package_tox_env_type = _external_pkg_tox_env_type = ""
    runs_on_platform = sys.platform
    installer: Any = ()  # tox asks only that there be one

    @staticmethod
    def id() -> str:
        return "opfarm"

    @property
    def executor(self) -> LocalSubProcessExecutor:
        return LocalSubProcessExecutor(self.options.is_colored)

    def _build_packages(self) -> list[Any]:
        return []


@cache
def _stacks() -> list[StackSpec]:
    try:
        return load_specs(MATRIX)
    except UsageError as error:
        raise HandledError(error) from error


@impl
def tox_register_tox_env(register: ToxEnvRegister) -> None:
    register.add_run_env(StackEnv)


@impl
def tox_extend_envs() -> list[str]:
    return [stack.name for stack in _stacks()]


@impl
def tox_add_core_config(core_conf: ConfigSet, state: State) -> None:
    stacks, rebuild = _stacks(), ["--rebuild"] * bool(vars(state.conf.options).get("recreate"))
    core_conf.loaders.append(MemoryLoader(env_list=EnvList([stack.name for stack in stacks if stack.device == "cpu"])))
    for stack in stacks:
        command = [
            sys.executable,
            "-m",
            "pytest",
            f"--stack={stack.name}",
            *rebuild,
            *(state.conf.pos_args(None) or ()),
        ]
        loader = MemoryLoader(
            runner=StackEnv.id(),
            description=", ".join(f"{part} {version}" for part, version in stack.versions.items()),
            labels={"compile-only" if stack.compile_only else stack.device},
            commands=[Command(command)],
            allowlist_externals=[sys.executable],
            pass_env=["*"],  # vendors' runtimes and schedulers read many variables
        )
        state.conf.memory_seed_loaders[stack.name].append(loader)


@impl
def tox_add_env_config(env_conf: EnvConfigSet, state: State) -> None:
    """tox takes any mix of known words for an environment, and would report success for running nothing in it."""
    names = tox_extend_envs()
    if env_conf.name in (vars(state.conf.options).get("env") or ()) and env_conf.name not in names:
        raise HandledError(unknown("stack", env_conf.name, names))
