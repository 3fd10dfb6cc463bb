"""An op: a reference, samples, and one binding per framework."""

from __future__ import annotations

import copy
import inspect
import re
from dataclasses import replace
from typing import Any, Callable, Iterable, NamedTuple, Sequence

from opfarm.suite.inputs import Input, check_names, inputs_in, substituted
from opfarm.suite.reference.dtypes import DTYPES, FLOATS

TIERS = ("quick", "default", "large")
MODES = ("forward", "backward", "mixed", "autocast", "graph")

FORWARD = ("forward",)
BACKWARD = ("backward",)
DIFFERENTIABLE = ("forward", "backward")
WEIGHTED = (*DIFFERENTIABLE, "mixed", "autocast")  # an input meets weights: matmul and conv
FUSED = (*DIFFERENTIABLE, "graph")  # a pattern that a compiler fuses

CASE_DTYPE = "the case's"  # what a parameter named `dtype` holds until there is a case


class Chunks(NamedTuple):
    """How to judge a large case piece by piece: cut these inputs, and the output, along these axes."""

    inputs: dict[str, int]
    output: int


class Sample:
    """Named arguments for an op: `Input`s, which become tensors, and plain values."""

    def __init__(
        self,
        name: str,
        *,
        tier: str = "default",
        workloads: Sequence[str] = (),
        dtypes: Sequence[str] | None = None,  # instead of the op's
        modes: Sequence[str] | None = None,  # those of the op's that apply
        only: str | None = None,  # the one framework that has these arguments, or that promises this answer
        training: bool = False,  # inputs need gradients in forward mode too, which can select another kernel
        chunks: Chunks | None = None,
        expands_to: int = 0,  # elements that the binding makes on the device, if far more than its inputs
        unspecified: bool = False,  # frameworks may choose the answer, but must give the same for every element
        **arguments: Any,
    ) -> None:
        if not re.fullmatch(r"[a-z0-9][a-z0-9.-]*", name):
            raise ValueError(f"sample name {name!r} must be lower-case letters, digits, dots and hyphens")
        check_names("tier", [tier], TIERS)
        check_names("dtype", dtypes or (), DTYPES)
        check_names("mode", modes or (), MODES)
        if expands_to < 0:
            raise ValueError("expands_to counts elements, from 0 up")
        if isinstance(workloads, str):
            raise TypeError(f"workloads takes a list, such as [{workloads!r}]")
        self.name, self.tier, self.dtypes, self.modes = name, tier, dtypes, modes
        self.workloads = tuple(workload.lower() for workload in workloads)  # as --workload reads them
        self.chunks, self.expands_to, self.unspecified, self.arguments = chunks, expands_to, unspecified, arguments
        self.only, self.training = only, training
        self.op: Op | None = None  # the one that it has been fitted to
        self.inputs: dict[str, Input] = {}  # by name, once it has been

    def given(self, prefix: str = "", modes: Sequence[str] | None = None, **arguments: Any) -> Sample:
        """A copy with more arguments. One that is a function is called with this sample's `x`."""
        sample = copy.copy(self)
        sample.name = f"{prefix}-{self.name}" if prefix else self.name
        sample.modes, sample.op = modes or self.modes, None
        more = {name: value(self.arguments["x"]) if callable(value) else value for name, value in arguments.items()}
        sample.arguments = {**self.arguments, **more}
        return sample


class Op:
    def __init__(
        self,
        reference: Callable[..., Any],
        samples: Iterable[Sample],
        dtypes: Sequence[str],
        modes: Sequence[str],
        products: str | None,
        changes: Sequence[str] = (),
    ) -> None:
        check_names("dtype", dtypes, DTYPES)
        check_names("mode", modes, MODES)
        check_names("products", [products] if products else [], ("matmul", "conv", "pool"))
        self.name, self.module = reference.__name__, reference.__module__
        self.reference, self.signature = reference, inspect.signature(reference)
        self.samples, self.dtypes, self.modes, self.products = list(samples), dtypes, modes, products
        self.bindings: dict[str, Callable[..., Any]] = {}
        names = [sample.name for sample in self.samples]
        if not names or len(set(names)) < len(names):
            raise ValueError(f"{self.name} needs samples, each with its own name; it has {names}")
        check_names("argument to change", changes, self.signature.parameters)
        self.changes = changes
        self.fitted = [self.fit(sample) for sample in self.samples]
        self.fitted[0].tier = "quick"

    def fit(self, sample: Sample) -> Sample:
        """A copy that has every argument of the reference, in its order, with the inputs marked that the op changes."""
        given = {"dtype": CASE_DTYPE} if "dtype" in self.signature.parameters else {}
        try:
            bound = self.signature.bind(**{**given, **sample.arguments})
        except TypeError as error:
            raise TypeError(f"sample {sample.name} does not fit {self.name}: {error}") from None
        bound.apply_defaults()
        fitted = copy.copy(sample)
        fitted.op, fitted.arguments = self, dict(bound.arguments)
        if changed := dict(inputs_in({name: bound.arguments[name] for name in self.changes})):
            marked = {name: replace(x, is_changed=True) for name, x in changed.items()}
            fitted.arguments = substituted(fitted.arguments, marked)
        fitted.inputs = dict(inputs_in(fitted.arguments))
        return fitted

    def declares(self, dtype: str) -> bool:
        return any(dtype in (sample.dtypes or self.dtypes) for sample in self.samples)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """The reference, for other references to build on."""
        return self.reference(*args, **kwargs)

    def bind(self, **bindings: Callable[..., Any]) -> None:
        """Each keyword names a module. Its binding gets that module, then the reference's arguments in order."""
        for module, binding in bindings.items():
            try:
                inspect.signature(binding).bind(module, *self.signature.parameters)
            except TypeError as error:
                raise TypeError(f"the {module} binding of {self.name} does not fit its reference: {error}") from None
        self.bindings.update(bindings)


def op(
    samples: Iterable[Sample],
    dtypes: Sequence[str] = FLOATS,
    modes: Sequence[str] = DIFFERENTIABLE,
    products: str | None = "matmul",  # whose lowered precision, if any, governs the reference's products
    changes: Sequence[str] = (),  # the arguments that the call writes to; the reference returns their new values first
) -> Callable[[Callable[..., Any]], Op]:
    """Make an op of a float64 NumPy reference. Its first sample joins the quick tier."""
    return lambda reference: Op(reference, samples, dtypes, modes, products, changes)
