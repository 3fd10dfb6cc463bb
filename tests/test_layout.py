"""The docs describe the tree as it is: the order of its packages, and every link."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
ENGINE = ROOT / "opfarm"
ORDER = re.findall(r"^\| `(\w+)/` \|", (ROOT / "docs/layout.md").read_text("utf-8").partition("## Around it")[0], re.M)


def packages_imported_by(path):
    """Those inside functions too."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = (f"{prefix}{alias.name}.".split(".") for alias in node.names)
            yield from (name[1] for name in names if name[0] == "opfarm" and name[1] in (*ORDER, "ops", "devices"))


def test_every_package_has_its_place():
    assert sorted(ORDER) == sorted(path.parent.name for path in ENGINE.glob("*/__init__.py"))


def test_each_package_imports_only_what_lies_before_it():
    allowed = {path: [] for path in ENGINE.glob("*.py") if path.name != "__main__.py"}
    allowed |= {path: ORDER[:end] for end, name in enumerate(ORDER, 1) for path in (ENGINE / name).rglob("*.py")}
    allowed |= {path: ["suite", "ops"] for path in (ROOT / "ops").glob("*.py")}
    allowed |= {path: ["worker", "stacks", "diagnosis"] for path in (ROOT / "devices").rglob("*.py")}
    wrong = [(str(path), name) for path in allowed for name in packages_imported_by(path) if name not in allowed[path]]
    assert wrong == []


@pytest.mark.parametrize("page", sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]), ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings], name
