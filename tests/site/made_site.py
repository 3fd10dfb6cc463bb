"""A small farm with a regression, a setup error, a damaged run and text that would like to be markup."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "runs"))

from made_runs import shipped, stack, store

from opfarm.outcome import Outcome

MARKUP = '=1+1 </script><img src=x onerror="window.ran=1"> | [a](b) \ud800'
OLD, NEW = stack("2.1.2"), stack("2.13.0")
CARD = stack("1.3.11.0", "jittor", "cuda", "<b>Card</b>")
BROKEN = stack("2.1.0<i>", device="npu", chip="310P")
OPS = ["abs", "silu"]
WRONG = next(result.case for result in shipped(NEW, ["silu"]) if result.case.endswith("/float16/forward"))


def make_results(folder: Path) -> Path:
    wrong = {"outcome": Outcome.FAIL, "detail": MARKUP, "log": f"Error: {MARKUP}", "error": 0.5, "allowance": 0.01}
    store(folder, OLD, shipped(OLD, OPS))
    store(folder, NEW, shipped(NEW, OPS), 2).write_text("cut")
    store(folder, NEW, shipped(NEW, OPS), 3)
    store(folder, NEW, shipped(NEW, OPS, {WRONG: wrong}), 4)
    store(folder, CARD, shipped(CARD, ["abs"]), runner=MARKUP)
    store(folder, BROKEN, setup_error=f"libhccl.so is missing {MARKUP}", setup_log=f"Error: {MARKUP}")
    return folder
