"""A stack as it is asked for, before it starts."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet

from opfarm.errors import UsageError
from opfarm.stacks.interpreter import PACKAGES
from opfarm.stacks.stack import COMPILE_ONLY, Stack
from opfarm.stacks.versions import part_name, same_version


@dataclass(frozen=True)
class StackSpec:
    """An entry of matrix.yaml, or what a command's options say. With no `version`, it is whatever is installed."""

    framework: str
    version: str = ""
    device: str = "cpu"
    label: str = ""
    python: str = ""  # a version, or a range
    pins: tuple[str, ...] = ()
    latest: str = ""  # the package whose newest release the nightly also tests
    expect: Mapping[str, str] = field(default_factory=dict)
    chip: str = ""
    activate: tuple[str, ...] = ()
    settings: Mapping[str, bool] = field(default_factory=dict)
    interpreter: str = ""
    wheels: str = ""
    compile_only: str = ""  # the architecture
    launcher: str = ""  # with one, the interpreter and the scripts are those of its far side
    headers_only: bool = False  # a compile-only stack is then not imported

    @property
    def name(self) -> str:
        return "-".join(filter(None, [self.framework + self.version, self.device, self.compile_only, self.label]))

    @property
    def versions(self) -> Mapping[str, str]:
        """By stack part: the framework, exact pins of the packages that a run records, and `expect`."""
        pins = [(part_name(pin.name), rule) for pin in map(Requirement, self.pins) for rule in pin.specifier]
        exact = {
            name: r.version for name, r in pins if name in PACKAGES and r.operator == "==" and "*" not in r.version
        }
        return {**exact, **self.expect, **({self.framework: self.version} if self.version else {})}

    def as_asked(self) -> Stack:
        """What a `setup-error` is filed under when the stack did not get far enough to be observed."""
        chip, settings = (self.compile_only, {COMPILE_ONLY: True}) if self.compile_only else (self.chip, self.settings)
        stack = Stack(self.framework, self.device, chip, chip, dict(sorted(self.versions.items())), settings)
        return stack.as_headers_only() if self.headers_only else stack

    def accepts_chip(self, name: str, family: str) -> bool:
        return (self.compile_only or self.chip or name).lower() in (name.lower(), family.lower())

    def accepts_python(self, version: str) -> bool:
        rule = f"=={self.python}.*" if self.python[:1].isdigit() else self.python
        return SpecifierSet(rule).contains(version.rstrip("+"), prereleases=True)

    def matches(self, stack: Stack) -> bool:
        """Whether a recorded stack is as declared. It may be another entry's all the same: see `owners`."""
        kind = stack.framework, stack.device, stack.is_compile_only
        return kind == (self.framework, self.device, bool(self.compile_only)) and not any(self.differences(stack))

    def differences(self, stack: Stack, *, partial: bool = False) -> Iterator[str]:
        """Where `stack` is not as declared. If it is `partial`, what it lacks may yet be observed."""
        for part, version in self.versions.items():
            found = stack.versions.get(part)
            if not (same_version(version, found) if found else partial):
                yield f"{part} is {found or 'absent'}, not {version}"
        if "python" in stack.versions and not self.accepts_python(stack.versions["python"]):
            yield f"python is {stack.versions['python']}, not {self.python}"
        if not self.accepts_chip(stack.chip, stack.family):
            yield f"the chip is {stack.chip} ({stack.family}), not {self.compile_only or self.chip}"
        for name, on in self.settings.items():
            if stack.settings.get(name, on if partial else None) != on:
                yield f"{name} is not {'on' if on else 'off'}"

    def at(self, version: str) -> "StackSpec":
        """This entry with another release of its framework."""
        if self.interpreter and version != self.version:
            raise UsageError(f"{self.name} uses an existing interpreter, so no other release can be installed in it")
        return replace(self, version=version)

    def pinned(self, package: str, version: str) -> "StackSpec":
        """This entry with another release of a package that it pins."""
        others = [pin for pin in self.pins if part_name(Requirement(pin).name) != package]
        if len(others) == len(self.pins):
            raise UsageError(f"{self.name} has no pin of {package}")
        try:
            return replace(self, pins=(*others, str(Requirement(f"{package}=={version}"))))
        except InvalidRequirement:
            raise UsageError(f"{version} is no version that pip takes for {package}") from None
