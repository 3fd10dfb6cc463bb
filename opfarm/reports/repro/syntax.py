"""How a script says, in each framework's everyday calls, what the worker's adapters do."""

from abc import ABC, abstractmethod

from opfarm.reports.repro.excerpt import literal
from opfarm.reports.repro.opening import hooks_of, kind_of
from opfarm.stacks.stack import DOWNLOADS, Stack
from opfarm.suite.inputs import INDEX
from opfarm.suite.layouts import Layout
from opfarm.worker.jittor.adapter import DOWNLOAD_FLAGS, RUN_FLAGS, jittor_layout
from opfarm.worker.jittor.meter import ON_CPU


class Syntax(ABC):
    """Methods take and give source text. `outputs` is the script's list of results."""

    alias: str  # of the framework's module
    has_views = True  # as its adapter says
    is_float: str  # whether `y` can have a gradient

    def __init__(self, stack: Stack) -> None:
        self.stack = stack

    @abstractmethod
    def loading(self) -> list[str]: ...

    @abstractmethod
    def dtype(self, name: str) -> str: ...

    @abstractmethod
    def tensor(self, array: str, dtype: str) -> str: ...

    @abstractmethod
    def leaf(self, variable: str) -> str: ...

    @abstractmethod
    def call(self, function: str, arguments: str, mode: str, dtype: str) -> list[str]:
        """Lines that leave the binding's return value in `result`."""

    @abstractmethod
    def gradients(self, leaves: str) -> str:
        """From `roots`, a list of outputs, and their `seeds`."""

    @abstractmethod
    def array(self, tensor: str) -> str:
        """With bfloat16 widened."""

    @abstractmethod
    def shapes(self, shape: tuple[int, ...]) -> list[tuple[int, ...]]:
        """Those that count as `shape`."""

    def layout(self, asked: Layout) -> Layout:
        return asked

    def finishing(self) -> list[str]:
        return []

    def closing(self) -> list[str]:
        """The check for a fallback, which comes after the values'."""
        return []


class Torch(Syntax):
    alias = "torch"
    is_float = "getattr(y, 'requires_grad', False)"

    @property
    def device(self) -> str:
        return hooks_of(self.stack).torch_device

    def loading(self) -> list[str]:
        return ["import torch"]

    def dtype(self, name: str) -> str:
        return f"torch.{'int64' if name == INDEX else name}"

    def tensor(self, array: str, dtype: str) -> str:
        return f"torch.tensor({array}, dtype={self.dtype(dtype)})" + f".to({self.device!r})" * (self.device != "cpu")

    def tensor_of_bits(self, array: str, bits: str) -> str:
        return f"torch.tensor({bits}({array})).view(torch.bfloat16).to({self.device!r})"

    def leaf(self, variable: str) -> str:
        return f"{variable}.requires_grad_()"

    def call(self, function: str, arguments: str, mode: str, dtype: str) -> list[str]:
        function = f"torch.compile({function}, fullgraph=True)" if mode == "graph" else function
        line = f"result = {function}({arguments})"
        if mode != "autocast":
            return [line]
        return [f"with torch.autocast({self.device!r}, {self.dtype(dtype)}):", f"    {line}"]

    def gradients(self, leaves: str) -> str:
        return f"torch.autograd.grad(roots, {leaves}, seeds)"

    def array(self, tensor: str) -> str:
        is_narrow = f"str({tensor}.dtype).startswith(('torch.bfloat16', 'torch.float8'))"
        return f"({tensor}.float() if {is_narrow} else {tensor}).numpy(force=True)"

    def shapes(self, shape: tuple[int, ...]) -> list[tuple[int, ...]]:
        return [shape]

    def finishing(self) -> list[str]:
        return [f"torch.{self.device}.synchronize()"] * (self.device != "cpu")

    def closing(self) -> list[str]:
        on_device = f"assert all(y.device.type == {self.device!r} for y in outputs if not np.isscalar(y))"
        return [f"{on_device}, 'the output is on the CPU'"] * (self.device != "cpu")


class Jittor(Syntax):
    alias, has_views = "jt", False
    is_float = "'float' in str(y.dtype)"

    def loading(self) -> list[str]:
        """Compiler flags in a run file could run anything, so those are only named, in the script's heading."""
        environment = hooks_of(self.stack).jittor_environment() if kind_of(self.stack).is_host else {}
        environment |= {} if self.stack.settings.get(DOWNLOADS) else dict.fromkeys(DOWNLOAD_FLAGS, "0")
        environment |= {name: str(value) for name, value in self.stack.versions.items() if name in RUN_FLAGS}
        settings = ", ".join(f"{name}={literal(value)}" for name, value in environment.items())
        return ["import os", f"os.environ.update({settings})"] * bool(settings) + ["import jittor as jt"]

    def dtype(self, name: str) -> str:
        return repr(name)

    def tensor(self, array: str, dtype: str) -> str:
        if dtype == INDEX:
            return f"jt.array({array}.astype('int32'))"
        if dtype == "bfloat16":  # or the cast would be fused into the kernel under test
            return f"jt.array({array}).cast('bfloat16').sync()"
        return f"jt.array({array}.astype({dtype!r}), dtype={dtype!r})"

    def leaf(self, variable: str) -> str:
        return f"{variable}.start_grad()"

    def call(self, function: str, arguments: str, mode: str, dtype: str) -> list[str]:
        line, start = f"result = {function}({arguments})", ["jt.profiler.start(0, 0)"] * self._is_on_card
        if mode != "autocast":
            return [*start, line]
        return [*start, "jt.flags.auto_mixed_precision_level = 5", line]

    def gradients(self, leaves: str) -> str:
        return f"jt.grad(sum((y * seed).sum() for y, seed in zip(roots, seeds)), {leaves})"

    def array(self, tensor: str) -> str:
        return f"({tensor}.float32() if str({tensor}.dtype) == 'bfloat16' else {tensor}).numpy()"

    def shapes(self, shape: tuple[int, ...]) -> list[tuple[int, ...]]:
        return [shape] if shape else [(), (1,)]

    def layout(self, asked: Layout) -> Layout:
        return jittor_layout(asked, self._is_on_card)

    def finishing(self) -> list[str]:
        on_cpu = ["jt.profiler.stop()", f"on_cpu = [row[0] for row in jt.profiler.report() if {ON_CPU!r} in row[0]]"]
        return ["jt.sync([y for y in outputs if not np.isscalar(y)])", *on_cpu * self._is_on_card]

    def closing(self) -> list[str]:
        return ["assert not on_cpu, f'these kernels ran on the CPU: {on_cpu}'"] * self._is_on_card

    @property
    def _is_on_card(self) -> bool:
        return not kind_of(self.stack).is_host


SYNTAXES: dict[str, type[Torch | Jittor]] = {"torch": Torch, "jittor": Jittor}
