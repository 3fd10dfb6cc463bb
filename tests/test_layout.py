"""The docs describe the tree as it is: the order of its packages, and every link."""

import ast
import graphlib
import re
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
ENGINE = ROOT / "opfarm"
ORDER = re.findall(
    r"^\| `(\w+)/` \|", (ROOT / "docs/layout.md").read_text("utf-8").partition("## Around them")[0], re.M
)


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


def sources():
    return {path: ast.parse(path.read_bytes()) for top in (ENGINE, ROOT / "devices") for path in top.rglob("*.py")}


def test_no_two_classes_share_a_name():
    classes = (node.name for tree in sources().values() for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in Counter(classes).items() if count > 1 and not name.startswith("_")] == []


def test_the_workers_files_form_no_circle():
    def imported(tree):
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom):
                yield from (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))

    worker = {
        ".".join(p.relative_to(ROOT).with_suffix("").parts): t for p, t in sources().items() if "worker" in p.parts
    }
    graphlib.TopologicalSorter({name: list(imported(tree)) for name, tree in worker.items()}).prepare()


def test_only_the_plugin_knows_pytest_and_only_one_file_takes_an_id_apart():
    texts = {path.relative_to(ENGINE).as_posix(): path.read_text("utf-8") for path in ENGINE.rglob("*.py")}
    assert {name.partition("/")[0] for name, text in texts.items() if re.search(r"import _?pytest", text)} == {
        "session"
    }
    splitting = re.compile(r'(?:case\w*|\bid|text)\.(?:r?split|r?partition|index|count)\("/"')
    assert [name for name, text in texts.items() if splitting.search(text)] == ["case_id.py"]


def test_every_file_that_the_layout_page_names_exists():
    names = re.findall(r"`([\w/]+\.py)`", (ROOT / "docs/layout.md").read_text("utf-8"))
    assert [name for name in names if not any((top / name).exists() for top in (ROOT, ENGINE))] == []


@pytest.mark.parametrize("page", sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]), ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings], name
