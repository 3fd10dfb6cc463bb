"""Any header and any journal read back as written, and an edit is refused or changes no result."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_runs import store
from test_run_file import ROWS, TORCH, results, texts

from opfarm.reports.terminal import json_lines, legend
from opfarm.runs.fields import header_line, parse_header
from opfarm.runs.journal import Journal, read_journal
from opfarm.runs.matrix import load_matrix
from opfarm.runs.run import Header, now
from opfarm.runs.runfile import DamagedRun, read_run
from opfarm.stacks.stack import Stack

words = st.text("abz_09", min_size=1, max_size=6)
parts = [st.dictionaries(words, values, max_size=2) for values in (texts, st.booleans(), st.integers(0, 23))]
stacks = st.builds(Stack, words, words, texts, texts, *parts)
values = st.sampled_from([None, True, 0, -1, 1.5, "", "x", "\ud800", [], ["x"], {}, {"x": None}, {"pass": "5"}])
FIELDS = [(name,) for name in vars(Header(TORCH, "", ""))] + [("stack", name) for name in Stack.__dataclass_fields__]


@given(stacks, texts, st.none() | texts)
def test_a_header_is_one_line_that_keeps_the_stacks_id(stack, runner, setup_error):
    header = Header(stack, runner, now(), setup_error=setup_error)
    (line,) = header_line(header).splitlines()
    assert parse_header(line)[0] == header and parse_header(line)[0].stack.id == stack.id
    assert stack.id.isascii() and "/" not in stack.id


@settings(max_examples=settings().max_examples // 2)
@given(rows=st.lists(results, unique_by=lambda result: result.case, max_size=5), data=st.data())
def test_a_journal_seals_into_its_results_in_whatever_order_they_came(rows, data, tmp_path_factory):
    journal = Journal(tmp_path_factory.mktemp("runs"), Header(TORCH, "lab", now()), [row.case for row in rows])
    arrived = data.draw(st.permutations(rows))[: data.draw(st.integers(0, len(rows)))]
    for row in arrived:
        journal.add(row)
    run = read_run(journal.seal()[0])
    assert [row.case for row in run.results] == sorted(row.case for row in rows)
    assert [row for row in run.results if not row.is_interrupted] == sorted(arrived)
    assert run.header.complete == (len(arrived) == len(rows))


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    path = store(tmp_path_factory.mktemp("runs"), TORCH, ROWS)
    return path, path.read_bytes()


@given(field=st.sampled_from(FIELDS), value=values)
def test_any_value_in_a_header_is_named_as_damage_or_changes_no_cell(stored, field, value):
    (path, data), (*parents, name) = stored, field
    head, _, body = data.partition(b"\n")
    header = json.loads(head)
    (header["stack"] if parents else header)[name] = value
    path.write_bytes(json.dumps(header).encode() + b"\n" + body)
    matrix = load_matrix(path.parents[1])
    list(legend(matrix.columns))
    for column in matrix.columns:
        list(json_lines(column.newest, column.cells.values()))
    assert matrix.damaged or [(c.stack, list(c.cells.values())) for c in matrix.columns] == [(TORCH, ROWS)]


@pytest.fixture(scope="module")
def journalled(tmp_path_factory):
    journal = Journal(tmp_path_factory.mktemp("runs"), Header(TORCH, "lab", now()), [row.case for row in ROWS])
    for row in ROWS:
        journal.add(row)
    data = journal.path.read_bytes()
    journal.seal()
    return journal.path, data


@given(start=st.integers(0, 800), length=st.integers(1, 200))
def test_a_block_of_zeros_in_a_journal_never_reads_as_other_results(journalled, start, length):
    """As a power cut leaves it."""
    path, data = journalled
    path.write_bytes(data[:start] + bytes(length) + data[start + length :])
    try:
        run = read_journal(path)
    except DamagedRun:
        return
    assert [row.case for row in run.results] == [row.case for row in ROWS]
    assert all(row in ROWS or row.is_interrupted for row in run.results)
    assert run.header.complete == (run.results == ROWS)
