"""The lines of a script that open a stack's device: its kind's own hook, less the checks and the reporting."""

import ast
import importlib

from opfarm.errors import require
from opfarm.reports.repro.excerpt import Excerpts, literal, syntax_of
from opfarm.stacks.device import DeviceKind, device_kinds
from opfarm.stacks.stack import Stack
from opfarm.worker.hooks import Hooks


def kind_of(stack: Stack) -> DeviceKind:
    require("device kind", [stack.device], device_kinds())
    return device_kinds()[stack.device]


def hooks_of(stack: Stack) -> Hooks:
    hooks: Hooks = importlib.import_module(f"{kind_of(stack).package}.in_stack").HOOKS
    return hooks


def opening_lines(stack: Stack, excerpts: Excerpts) -> list[str]:
    hook = getattr(type(hooks_of(stack)), f"start_{stack.framework}")
    needed: set[str] = set()
    effects = _effects(syntax_of(hook).body, needed)
    settings = {name: bool(on) for name, on in stack.settings.items() if name in kind_of(stack).settings}
    lines = [f"settings = {literal(settings)}"] * ("settings" in needed)
    return lines + excerpts.rewritten(ast.Module(effects, []), hook, {}).splitlines()


def _effects(body: list[ast.stmt], needed: set[str]) -> list[ast.stmt]:
    """The statements that call or set something of the framework's, and those whose variables they need."""
    kept: list[ast.stmt] = []
    for statement in reversed(body):
        if isinstance(statement, ast.Try):  # loads a plugin
            kept[:0] = statement.body
            continue
        if isinstance(statement, ast.If | ast.For):
            statement.body, statement.orelse = _effects(statement.body, needed), _effects(statement.orelse, needed)
            matters = bool(statement.body or statement.orelse)
            statement.body = statement.body or [ast.Pass()]
        elif isinstance(statement, ast.Assign):
            target = statement.targets[0]
            matters = isinstance(target, ast.Attribute) or bool(_names(target) & needed)
        else:
            matters = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call)
        if matters:
            needed |= _names(statement)
            kept.insert(0, statement)
    return kept


def _names(node: ast.AST) -> set[str]:
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}
