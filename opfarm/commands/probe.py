"""`opfarm probe`: this machine's devices and stack versions, or why none work."""

import argparse
import json
import sys
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from opfarm.errors import SetupError, UsageError
from opfarm.stacks.device import Probe, device_kinds
from opfarm.stacks.interpreter import Interpreter, inspect_python
from opfarm.stacks.launch.link import close_links, reach
from opfarm.stacks.launch.prefix import DEFAULT_PYTHON


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--python", metavar="PATH", help="the Python whose frameworks to list")
    parser.add_argument("--launcher", metavar="PREFIX", default="", help="probe behind this, such as 'ssh HOST'")
    parser.add_argument("--activate", metavar="SCRIPT", action="append", default=[], help="source this first")
    parser.add_argument("--device", choices=sorted(device_kinds()), help="only this kind; exit 1 if it has no device")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def main(args: argparse.Namespace) -> int:
    python, probes = args.python or (DEFAULT_PYTHON if args.launcher else sys.executable), {}
    try:
        host = reach(args.launcher, python, tuple(args.activate))
        interpreter = inspect_python(python, host)
        for name, kind in sorted(device_kinds().items()):
            if args.device in (None, name):
                probe = kind.probe(host)
                probes[name] = replace(probe, problems=probe.problems + kind.review(interpreter.packages, probe))
    except SetupError as error:
        raise UsageError(error.in_full) from error
    finally:
        close_links()
    print((_as_json if args.json else _as_text)(interpreter, probes))
    return 0 if any(probe.cards for probe in probes.values()) else 1


def _as_json(interpreter: Interpreter, probes: Mapping[str, Probe]) -> str:
    report = {
        "devices": [
            {"kind": kind, **{name: getattr(card, name) for name in ("id", "label", "name", "family", "memory_mib")}}
            for kind, probe in probes.items()
            for card in probe.cards
        ],
        "versions": {kind: probe.versions for kind, probe in probes.items()},
        "python": interpreter.version,
        "packages": interpreter.packages,
        "problems": {kind: probe.problems for kind, probe in probes.items()},
    }
    return json.dumps(report, indent=2)


def _as_text(interpreter: Interpreter, probes: Mapping[str, Probe]) -> str:
    sections = {"python": [interpreter.version, _listed(interpreter.packages) or "no framework is installed"]}
    for kind, probe in probes.items():
        alike = Counter((card.name, card.family, card.memory_mib) for card in probe.cards)
        sections[kind] = [
            *(
                f"{count} x {name} ({family}" + (f", {memory} MiB)" if memory else ")")
                for (name, family, memory), count in alike.items()
            ),
            *([_listed(probe.versions)] if probe.versions else []),
            *(f"card {card.label} is device {card.id}" for card in probe.cards if not device_kinds()[kind].is_host),
            *(f"! {problem}" for problem in probe.problems),
        ]
    return "\n".join(f"{title:<8}" + f"\n{'':<8}".join(lines) for title, lines in sections.items())


def _listed(versions: Mapping[str, str]) -> str:
    return ", ".join(f"{part} {version}" for part, version in versions.items())
