"""A stack as it is observed, once it has started."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property

COMPILE_ONLY = "compile_only"  # the setting of a stack that has a device compiler and runs nothing
HEADERS_ONLY = "headers_only"  # and of one that was not imported, and so is known to compile nothing else
DOWNLOADS = "downloads"  # Jittor's own, on any device
BUILD = "build"  # the part of a stack whose files are not those of its release
INF_NAN = "inf_nan"  # the one capability that is no dtype
SWITCH = {**dict.fromkeys(("on", "true", "yes", "1"), True), **dict.fromkeys(("off", "false", "no", "0"), False)}


@dataclass(frozen=True)
class Stack:
    """What was tested. Every field is observed, none copied from the configuration."""

    framework: str
    device: str
    chip: str = ""
    family: str = ""
    versions: Mapping[str, str] = field(default_factory=dict)  # by part: torch, numpy, python, cc, cann, driver, ...
    settings: Mapping[str, bool] = field(default_factory=dict)
    precision: Mapping[str, int] = field(default_factory=dict)  # see worker.hooks.Observed

    @property
    def framework_version(self) -> str:
        return self.versions.get(self.framework, "unknown")

    @property
    def is_compile_only(self) -> bool:
        return self.settings.get(COMPILE_ONLY, False)

    @property
    def is_headers_only(self) -> bool:
        return self.settings.get(HEADERS_ONLY, False)

    def as_headers_only(self) -> "Stack":
        """Headers alone are filed apart, so that they never answer for the whole release."""
        return replace(self, settings={**self.settings, HEADERS_ONLY: True})

    @property
    def is_demoted(self) -> bool:
        """Whether it runs any float32 as float16."""
        return not self.precision.keys().isdisjoint(("all", "half"))

    @property
    def title(self) -> str:
        extent = "headers only" if self.is_headers_only else "compile-only"
        place = f"for {self.device} {self.chip}, {extent}" if self.is_compile_only else f"on {self.device}"
        return f"{self.framework} {self.framework_version} {place}"

    @cached_property
    def id(self) -> str:
        """Readable, safe as a file name, and different for any two stacks that differ."""
        version = "".join(c if c.isascii() and c.isalnum() else "." for c in self.framework_version.partition("+")[0])
        digest = hashlib.sha256(json.dumps(asdict(self), sort_keys=True).encode()).hexdigest()[:8]
        return f"{self.framework}{version}-{self.device}-{digest}"


def lacking(capability: str) -> str:
    """As it reads after "no"."""
    return "Inf and NaN" if capability == INF_NAN else capability
