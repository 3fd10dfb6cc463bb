"""What the options of `run_options.py` ask of the engine."""

import argparse
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from opfarm.cases.catalogue import Catalogue
from opfarm.cases.selection import Selection
from opfarm.engine.plan import RunPlan
from opfarm.errors import UsageError, require
from opfarm.stacks.activation import located_step
from opfarm.stacks.device import device_kinds
from opfarm.stacks.interpreter import FRAMEWORKS
from opfarm.stacks.launch.prefix import launcher_words
from opfarm.stacks.matrix_file import load_specs, named
from opfarm.stacks.spec import StackSpec
from opfarm.stacks.stack import SWITCH

_SETTLED_BY_MATRIX = ("launcher", "python", "framework", "activate", "set", "compile_only")


def plan_of(options: argparse.Namespace, devices: Sequence[str]) -> RunPlan:
    """`devices` are the kinds that were asked for, if any."""
    specs = _listed(options, devices) if options.farm_stack else _unlisted(options, devices or ["cpu"])
    specs = [replace(spec, headers_only=options.farm_depth == "headers") for spec in specs]
    selection = Selection(options.farm_op, options.farm_case, options.farm_workload, options.farm_tier)
    return RunPlan(specs, selection, Catalogue(options.farm_ops), options.farm_rebuild)


def engine_settings(options: argparse.Namespace, results: Path) -> dict[str, Any]:
    given = {name: getattr(options, f"farm_{name}") for name in ("runner", "case_timeout", "compile_shim")}
    return {"results": options.farm_results or results, **given}


def options_for(spec: StackSpec, python: str) -> list[str]:
    """Those that select a stack which has been installed at `python`."""
    single = {"launcher": spec.launcher, "python": python, "framework": spec.framework, "device": spec.device}
    single |= {"compile-only": spec.compile_only, "depth": "headers" * spec.headers_only}
    return [
        *(f"--{name}={value}" for name, value in single.items() if value),
        *(f"--set={name}={'on' if on else 'off'}" for name, on in spec.settings.items()),
        *(f"--activate={step}" for step in spec.activate),
    ]


def _listed(options: argparse.Namespace, devices: Sequence[str]) -> list[StackSpec]:
    for name in _SETTLED_BY_MATRIX:
        if getattr(options, f"farm_{name}"):
            raise UsageError(f"--{name.replace('_', '-')} does not go with --stack; matrix.yaml settles that")
    listed = load_specs(options.farm_matrix)
    specs = [named(listed, name) for name in options.farm_stack]
    for spec in specs:
        if devices and spec.device not in devices:
            raise UsageError(f"{spec.name} runs on {spec.device}, not on {' or '.join(devices)}")
    return specs


def _unlisted(options: argparse.Namespace, devices: Sequence[str]) -> list[StackSpec]:
    """Each framework that one interpreter may have, on each kind of device."""
    if options.farm_matrix or options.farm_rebuild:
        told = "--matrix says where --stack looks" if options.farm_matrix else "--rebuild installs what --stack names"
        raise UsageError(f"{told}; name a stack too")
    launcher, architecture, kinds = options.farm_launcher, options.farm_compile_only or "", device_kinds()
    if launcher is not None:
        launcher_words(launcher)
    frameworks = [options.farm_framework] if options.farm_framework else ["jittor"] if architecture else FRAMEWORKS
    settings = dict(map(_setting, options.farm_set))
    require("setting", settings, {name for device in devices for name in kinds[device].settings_of("jittor")})
    steps = tuple(step if launcher else located_step(step, os.path.abspath) for step in options.farm_activate)
    place = StackSpec("", interpreter=options.farm_python or "", launcher=launcher or "", activate=steps)
    return [
        replace(place, framework=framework, device=device, settings=own, compile_only=architecture)
        for device in devices
        for framework in frameworks
        for own in [{name: on for name, on in settings.items() if name in kinds[device].settings_of(framework)}]
    ]


def _setting(assignment: str) -> tuple[str, bool]:
    name, _, value = (part.strip() for part in assignment.lower().partition("="))
    if value not in SWITCH:
        raise UsageError(f"--set {assignment}: write {name}=on or {name}=off")
    return name.replace("-", "_"), SWITCH[value]
