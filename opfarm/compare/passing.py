"""The recorded stacks on which an op that failed elsewhere passes."""

from pathlib import Path

from opfarm.compare.rule import Evidence
from opfarm.outcome import Outcome
from opfarm.runs.matrix import load_matrix
from opfarm.runs.suite import shipped_suite
from opfarm.runs.table import warn_of
from opfarm.stacks.stack import Stack
from opfarm.stacks.versions import version_key


def stacks_passing(results: Path, op: str, dtype: str | None, outcome: str, framework: str | None) -> list[Stack]:
    """Where it has been run in that dtype, as it is defined today, and has no finding. Like frameworks come first."""
    matrix, found = load_matrix(results, [op]), []
    warn_of(matrix.damaged)
    for column in matrix.columns:
        column.cells = {
            case: result
            for case, result in column.cells.items()
            if dtype in (None, result.dtype) and (result.mode == "mixed") == (outcome == Outcome.DTYPE_MISMATCH)
        }
        if column.cells and not column.newest.setup_error and not any(r.is_finding for r in column.cells.values()):
            outcomes = {result.outcome for result in Evidence(column, shipped_suite()).results.values()}
            found += [column.stack] if outcomes == {Outcome.PASS} else []
    return sorted(
        found, key=lambda s: (s.framework != framework, s.framework, s.device, version_key(s.framework_version))
    )
