"""From cases to results. docs/api.md describes these names; the modules below are no public interface."""

from opfarm.case_id import CaseId
from opfarm.cases.case import Case
from opfarm.cases.catalogue import Catalogue
from opfarm.cases.selection import Selection
from opfarm.engine.engine import Engine
from opfarm.engine.started_stack import StartedStack
from opfarm.errors import SetupError, UsageError
from opfarm.outcome import Outcome
from opfarm.runs.run import Result
from opfarm.stacks.spec import StackSpec

__all__ = [
    "Case",
    "CaseId",
    "Catalogue",
    "Engine",
    "Outcome",
    "Result",
    "Selection",
    "SetupError",
    "StackSpec",
    "StartedStack",
    "UsageError",
]
