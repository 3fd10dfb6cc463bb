"""The commands that would produce missing evidence."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from opfarm.case_id import CaseId
from opfarm.reports.check.selector import Selector
from opfarm.runs.scope import Scope
from opfarm.stacks.interpreter import FRAMEWORKS
from opfarm.stacks.stack import Stack

if TYPE_CHECKING:
    from opfarm.stacks.spec import StackSpec

_MOST_OPS = 8  # with more, the command takes the whole scope


class Remedies:
    def __init__(self, options: Sequence[str] = (), declared: "Sequence[StackSpec] | None" = None) -> None:
        """`options` end every command, and say where runs and ops are."""
        self.options, self._declared = options, declared
        self._reached: dict[str, list[str]] = {}

    @cached_property
    def declared(self) -> "Sequence[StackSpec]":
        if self._declared is not None:
            return self._declared
        from opfarm.stacks.matrix_file import load_specs

        return load_specs()

    def for_stack(self, stack: Stack, scope: Scope, cases: Sequence[CaseId]) -> str:
        if stack.id not in self._reached:
            self._reached[stack.id] = self._reach(stack)
        ops = sorted({case.op for case in cases})
        is_narrower = len(cases) < len(scope.cases) and len(ops) <= _MOST_OPS
        return self._run(self._reached[stack.id], replace(scope, ops=ops) if is_narrower else scope)

    def for_selector(self, selector: Selector, device: str | None, scope: Scope) -> list[str]:
        """For a side with no run: the listed stacks that would fit it."""
        listed = [selector.declared] if selector.declared else self._fitting(selector)
        return [self._run(["--stack", entry.name], scope) for entry in listed if device in (None, entry.device)][:3]

    def by_hand(self, selector: Selector, device: str | None, scope: Scope) -> str:
        framework = [f"--framework={part}" for part in selector.versions if part in FRAMEWORKS][:1]
        return self._run(["--python", "PYTHON", *framework, "--device", device or "KIND"], scope)

    def _fitting(self, selector: Selector) -> "list[StackSpec]":
        running = [entry for entry in self.declared if not entry.compile_only]
        return [
            e for e in running if selector.matches(Stack(e.framework, e.device, e.chip, "", e.versions, e.settings))
        ]

    def _reach(self, stack: Stack) -> list[str]:
        if not stack.is_compile_only:
            listed = [entry for entry in self.declared if entry.matches(stack)]
            if listed:
                return ["--stack", max(listed, key=lambda entry: len(entry.settings)).name]
        return ["--python", "PYTHON", "--framework", stack.framework, "--device", stack.device]

    def _run(self, reach: list[str], scope: Scope) -> str:
        local = [option for option in self.options if "://" not in option]  # a site takes no runs
        return shlex.join(["opfarm", "run", *reach, *scope_options(scope), *local])


def scope_options(scope: Scope) -> list[str]:
    named = [("--workload", scope.workload), ("--tier", scope.tier), *(("--op", op) for op in scope.ops)]
    return [word for option, value in named if value for word in (option, value)]
