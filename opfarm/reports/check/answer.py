"""From two selectors to a report."""

import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Protocol

from opfarm.errors import some
from opfarm.reports.check.pairing import Pair, candidates, like_pairs
from opfarm.reports.check.remedy import Remedies, scope_options
from opfarm.reports.check.report import CheckReport, Remark, remark
from opfarm.reports.check.rule import Evidence, compare, doubts_about
from opfarm.reports.check.selector import Selector, has_chip
from opfarm.runs.differences import differences, parts_of
from opfarm.runs.matrix import Column
from opfarm.runs.policy import change
from opfarm.runs.run import Header
from opfarm.runs.scope import Scope
from opfarm.runs.suite_index import SuiteIndex
from opfarm.stacks.interpreter import FRAMEWORKS
from opfarm.stacks.stack import BUILD, Stack
from opfarm.stacks.versions import version_key

_MOST_CHOICES = 8


class Source(Protocol):
    """A results folder, or a published site."""

    @property
    def headers(self) -> list[Header]: ...

    def column(self, stack: Stack) -> Column: ...


@dataclass(frozen=True)
class Question:
    old: Selector
    new: Selector
    scope: Scope
    device: str | None = None
    chip: str | None = None

    def headers(self, source: Source) -> list[Header]:
        stacks = [header for header in source.headers if self.device in (None, header.stack.device)]
        return [h for h in stacks if has_chip(h.stack, self.chip) or (h.setup_error and not h.stack.chip)]


def answer(question: Question, source: Source, suite: SuiteIndex, remedies: Remedies) -> CheckReport:
    old, new, headers = question.old, question.new, question.headers(source)
    olds, news = candidates(old, headers, is_target=False), candidates(new, headers, is_target=True)
    if not (olds and news):
        absent = {side.text: side for side, found in ((old, olds), (new, news)) if not found}
        return CheckReport(gaps=[_no_run(side, olds or news, question, headers, remedies) for side in absent.values()])
    stacks = {header.stack.id: header.stack for header in headers}
    across = old.names_hardware and new.names_hardware
    evidence = cache(lambda stack_id: Evidence(source.column(stacks[stack_id]), suite))
    sources, targets = (_without_fragments(side, question.scope, evidence) for side in (olds, news))
    pairs = like_pairs(sources, targets, across, with_itself=old.text.lower() == new.text.lower())
    if len(pairs) != 1:
        return CheckReport(
            gaps=[_ambiguous(pairs, question, remedies) if pairs else _no_pair(olds, news, question, remedies)]
        )
    sides = [evidence(header.stack.id) for header in pairs[0]]
    report = compare(sides[0], sides[1], question.scope, remedies.for_stack)
    for rival in (header for header in targets if header not in pairs[0] and _is_rebuilt(header, pairs[0].new)):
        command = _check(pairs[0].old.stack.id, rival.stack.id, question, remedies)
        own = _check(pairs[0].old.stack.id, pairs[0].new.stack.id, question, remedies)
        report.gaps.append(remark("other-build", own, command, stack=rival.stack.title, id=rival.stack.id))
    if others := {header.stack.id: header for header in (*olds, *news) if header not in pairs[0]}:
        named = [f"{name} (setup-error)" if header.setup_error else name for name, header in others.items()]
        report.notes.append(remark("others", stacks=some(named)))
    return report


def _is_rebuilt(one: Header, other: Header) -> bool:
    """Either may be the one that is meant, so neither can answer for both."""
    return differences(one, other).keys() == {BUILD}


def _without_fragments(headers: list[Header], scope: Scope, evidence: Callable[[str], Evidence]) -> list[Header]:
    """A quick run in another environment must not hide the full run of that release, unless the two disagree."""

    def yields(part: Header, whole: Header) -> bool:
        kinds = [(s.framework, s.device, s.chip, s.settings, s.precision) for s in (part.stack, whole.stack)]
        builds = [header.stack.versions.get(BUILD) for header in (part, whole)]
        is_superseded = not part.build and whole.build and _is_rebuilt(part, whole)  # format 1 knew no builds
        if part is whole or part.setup_error or whole.setup_error or kinds[0] != kinds[1]:
            return False
        if builds[0] != builds[1] and not is_superseded:
            return False
        few, many = evidence(part.stack.id), evidence(whole.stack.id)
        shared = few.results.keys() & many.results.keys()
        agree = all(few.results[case].outcome is many.results[case].outcome for case in shared)
        agree &= all(change(many.results[case], few.results[case]).is_safe for case in few.troubled & shared)
        agree &= few.findings <= shared  # or a finding that only the partial run has would be lost
        return (
            agree
            and bool(is_superseded or few.due(scope.cases))
            and not (many.due(scope.cases) or any(doubts_about([few])))
        )

    return [header for header in headers if not any(yields(header, other) for other in headers)]


def _no_run(
    side: Selector, others: Sequence[Header], question: Question, headers: Sequence[Header], remedies: Remedies
) -> Remark:
    devices = {header.stack.device for header in others}
    device = question.device or side.hardware.get("device") or (devices.pop() if len(devices) == 1 else None)
    commands = remedies.for_selector(side, device, question.scope)
    if not commands and all(map(is_installable, (question.old, question.new))):
        commands = [_check(question.old.text, question.new.text, question, remedies, *_on(device), "--run")]
    recorded = [
        f"{part} {version}"
        for part in side.versions
        for version in sorted({h.stack.versions[part] for h in headers if part in h.stack.versions}, key=version_key)
    ]
    return remark(
        "no-run",
        *commands or [remedies.by_hand(side, device, question.scope)],
        selector=" ".join([side.text, *(f"on {place}" for place in (question.chip or question.device,) if place)]),
        recorded=some(recorded, 12) or "none",
    )


def is_installable(selector: Selector) -> bool:
    return bool(selector.declared) or any(part in FRAMEWORKS for part in selector.versions)


def _no_pair(olds: list[Header], news: list[Header], question: Question, remedies: Remedies) -> Remark:
    if olds == news and len(olds) == 1:
        return remark("same-stack", stack=olds[0].stack.id)
    chips = [some(sorted({f"{h.stack.device} {h.stack.chip}" for h in headers})) for headers in (olds, news)]
    commands = [_check(olds[0].stack.id, news[0].stack.id, question, remedies) + "  # across chips"]
    device = olds[0].stack.device
    if is_installable(question.old) and is_installable(question.new):
        commands.insert(0, _check(question.old.text, question.new.text, question, remedies, *_on(device), "--run"))
    else:
        commands[:0] = remedies.for_selector(question.new, device, question.scope)
    return remark("no-pair", *commands, old=chips[0], new=chips[1])


def _ambiguous(pairs: list[Pair], question: Question, remedies: Remedies) -> Remark:
    described = [[parts_of(header.stack) for header in pair] for pair in pairs]
    names = dict.fromkeys(name for pair in described for parts in pair for name in parts)
    varying = [name for name in names if len({(old.get(name), new.get(name)) for old, new in described}) > 1]
    commands = []
    for pair, sides in list(zip(pairs, described, strict=True))[:_MOST_CHOICES]:
        values = {name: dict.fromkeys(parts.get(name, "none") for parts in sides) for name in varying[:4]}
        told = ", ".join(f"{name} {' to '.join(found)}" for name, found in values.items())
        told = re.sub(r"[^\w .,+-]", "", told)  # not every shell takes a pasted `#` for a comment
        commands.append(f"{_check(pair.old.stack.id, pair.new.stack.id, question, remedies)}  # {told}")
    return remark("ambiguous", *commands, count=len(pairs), parts=some(varying))


def _on(device: str | None) -> list[str]:
    return ["--device", device] if device else []


def _check(old: str, new: str, question: Question, remedies: Remedies, *more: str) -> str:
    return shlex.join(["opfarm", "check", old, new, *scope_options(question.scope), *remedies.options, *more])
