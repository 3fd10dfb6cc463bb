"""Making this machine a runner, and undoing that."""

from opfarm.farm.runners.actions import Actions
from opfarm.farm.runners.agent import Agent, AgentSetup, checked_url, installation_of
from opfarm.farm.runners.github import GitHubAgent
from opfarm.farm.runners.gitlab import GitLabAgent
from opfarm.farm.runners.runner import GITHUB, GITLAB, Runner, path_of

_AGENTS: dict[str, type[Agent]] = {GITHUB: GitHubAgent, GITLAB: GitLabAgent}


def register(runner: Runner, url: str, program: str, actions: Actions) -> None:
    """An agent that is already as asked is left running. The list changes last, so it names no agent that failed."""
    present, wanted = installation_of(runner.name), None
    if runner.agent in _AGENTS:
        wanted = AgentSetup(runner.agent, checked_url(url), program, runner.labels)
        _agent(runner, wanted, actions).check()
    if present and wanted and present.request == wanted.request:
        wanted = present
    elif present:
        _agent(runner, present, actions).remove()
    if wanted:
        _agent(runner, wanted, actions).register()
    if actions.announce(f"write {path_of(runner.name)}"):
        runner.save()


def remove(runner: Runner, actions: Actions) -> None:
    if present := installation_of(runner.name):
        _agent(runner, present, actions).remove()
    elif runner.agent in _AGENTS:
        print(f"this user and machine have no agent for {runner.name}; delete it in the repository's settings")
    if actions.announce(f"delete {path_of(runner.name)}"):
        path_of(runner.name).unlink(missing_ok=True)


def _agent(runner: Runner, installation: AgentSetup, actions: Actions) -> Agent:
    return _AGENTS[installation.agent](runner, installation, actions)
