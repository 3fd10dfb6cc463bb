"""Which runner takes which stack."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from opfarm.errors import UsageError
from opfarm.farm.runners.runner import MANUAL, Runner
from opfarm.stacks.device import device_kinds
from opfarm.stacks.environment import releases
from opfarm.stacks.spec import StackSpec
from opfarm.stacks.versions import is_newer, part_name, same_version, version_key


@dataclass(frozen=True)
class Task:
    stack: StackSpec
    follows: str = ""  # the package whose newest release replaces the listed one

    @property
    def name(self) -> str:
        return self.stack.name + "@latest" * bool(self.follows)

    def resolve(self) -> str | None:
        """For --stack; None if the listed release is still the newest. Only the runner knows what it can install."""
        stack, package = self.stack, self.follows
        if not package:
            return stack.name
        listed, found = stack.versions[package], releases(stack, package)
        if package != stack.framework:  # a plugin is built for one release of its framework
            found = [release for release in found if same_version(stack.version, release.partition(".post")[0])]
        if not (found and is_newer(found[-1], listed)):
            return None
        return f"{stack.name}@{found[-1]}" if package == stack.framework else f"{stack.name}@{package}=={found[-1]}"


class NightPlan:
    def __init__(self, stacks: Sequence[StackSpec], runners: Sequence[Runner]) -> None:
        self.runners = runners
        self.tasks: dict[str, list[Task]] = {runner.name: [] for runner in runners}
        self.every_task: list[Task] = []
        self.unplaced: list[str] = []
        for stack in stacks:
            tasks = list(_tasks_of(stack, stacks))
            self.every_task += tasks
            takers = [runner for runner in runners if _claims(runner, stack)] or _one_for_each_chip(stack, runners)
            for runner in takers:
                self.tasks[runner.name] += tasks
            if not takers:
                self.unplaced.append(stack.name)


def _tasks_of(stack: StackSpec, stacks: Sequence[StackSpec]) -> Iterator[Task]:
    yield Task(stack)
    if not (package := part_name(stack.latest)):
        return
    if stack.interpreter or package not in stack.versions.keys() - stack.expect.keys():
        raise UsageError(f"{stack.name}: `latest` must name a framework or an == pin that opfarm installs")
    siblings = [other.version for other in stacks if replace(other, version=stack.version) == stack]
    if package != stack.framework or stack.version == max(siblings, key=version_key):
        yield Task(stack, package)


def _claims(runner: Runner, stack: StackSpec) -> bool:
    return any(fnmatchcase(stack.name.lower(), pattern.lower()) for pattern in runner.stacks)


def _one_for_each_chip(stack: StackSpec, runners: Sequence[Runner]) -> list[Runner]:
    """By a hash, so that a change to the matrix moves no other stack. Processors differ only by architecture."""
    alike = defaultdict(list)
    for runner in runners:
        if not runner.stacks and (chip := _chip_for(stack, runner)):
            alike[chip, runner.architecture, runner.agent == MANUAL].append(runner)

    def rank(runner: Runner) -> tuple[int, bytes]:
        kinds = {device.kind for device in runner.devices}  # spare the cards' machines what others can do
        return len(kinds), hashlib.sha256(f"{stack.name} {runner.name}".encode()).digest()

    return [min(group, key=rank) for group in alike.values()]


def _chip_for(stack: StackSpec, runner: Runner) -> str | None:
    if stack.launcher:  # a runner's own cards do not say what it can reach, so it must claim the stack
        return None
    if stack.compile_only:
        return stack.compile_only if stack.device in runner.compilers else None
    for device in runner.devices:
        if device.kind == stack.device and stack.accepts_chip(device.name, device.family):
            return device.kind if device_kinds()[device.kind].is_host else device.name
    return None
