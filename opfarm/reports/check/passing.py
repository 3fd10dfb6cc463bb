"""The recorded stacks on which an op that failed elsewhere passes."""

from pathlib import Path

from opfarm.case_id import CaseId
from opfarm.outcome import Outcome
from opfarm.reports.check.rule import Evidence, standing
from opfarm.reports.terminal import warn_of
from opfarm.runs.matrix import load_matrix
from opfarm.runs.scope import Scope
from opfarm.runs.suite_index import shipped_suite
from opfarm.stacks.stack import Stack
from opfarm.stacks.versions import version_key


def stacks_passing(results: Path, op: str, dtype: str | None, outcome: str, framework: str | None) -> list[Stack]:
    """Where its default tier has run in that dtype, and has no finding in any mode. Like frameworks come first."""
    matrix, suite, found = load_matrix(results, [op]), shipped_suite(), []
    warn_of(matrix.damaged)

    def is_asked(case: CaseId) -> bool:
        return case.op == op and dtype in (None, case.dtype)

    scope = Scope(list(filter(is_asked, suite.default)), ops=[op])
    for column in matrix.columns:
        column.cells = {case: result for case, result in column.cells.items() if is_asked(case)}
        side = Evidence(column, suite)
        mixed = [result.works for result in side.results.values() if result.case.mode == "mixed"]
        is_cured = outcome != Outcome.DTYPE_MISMATCH or (bool(mixed) and all(mixed))
        if is_cured and side.results and standing(side, scope).is_clean:
            found.append(column.stack)
    return sorted(
        found, key=lambda s: (s.framework != framework, s.framework, s.device, version_key(s.framework_version))
    )
