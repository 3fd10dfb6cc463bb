"""Runs as `sitecustomize` in each Python of a traced program (3.8+), and starts the tracer once torch is imported."""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
from typing import Any

FOLDER = os.path.dirname(__file__)


class TorchFinder:
    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        if name != "torch":
            return None
        specs = (other.find_spec(name, path, target) for other in sys.meta_path if not isinstance(other, TorchFinder))
        spec: Any = next(filter(None, specs), None)
        if spec and spec.origin:
            load = spec.loader.exec_module

            def load_and_record(module: Any) -> None:
                load(module)
                start_tracer()

            spec.loader.exec_module = load_and_record
        return spec


def start_tracer() -> None:
    spec: Any = importlib.util.spec_from_file_location("_opfarm_tracer", os.path.join(FOLDER, "tracer.py"))
    if os.path.exists(spec.origin):  # a daemon may outlive the trace
        tracer = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(tracer)
        tracer.start(os.path.join(FOLDER, "kernels.jsonl"))


def run_hidden_sitecustomize() -> None:
    sys.path.remove(FOLDER)
    ours = sys.modules.pop(__name__)
    if importlib.util.find_spec(__name__):
        importlib.import_module(__name__)
    else:
        sys.modules[__name__] = ours


if __name__ == "sitecustomize":
    if "torch" in sys.modules:  # by a .pth file
        start_tracer()
    else:
        sys.meta_path.insert(0, TorchFinder())
    run_hidden_sitecustomize()
