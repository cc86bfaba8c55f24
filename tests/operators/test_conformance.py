"""ONNX's own node tests, and the page that reports them."""

import re

import onnx
import pytest

from harness import ROOT
from harness.conformance import (
    REFUSED,
    REFUSED_TESTS,
    SUPPORTED,
    faults_of,
    node_tests,
    operator_of,
    run_cases,
    why_ineligible,
)
from harness.operator_page import importer_table

PAGE = (ROOT / "docs/operators.md").read_text()


def test_the_first_node_test_of_each_operator_passes(wherry):
    first = {}
    for case in node_tests():
        if not why_ineligible(case) and case.name not in REFUSED_TESTS:
            first.setdefault(operator_of(case), case)
    assert len(first) > 180
    assert faults_of(run_cases(wherry, first.values())) == []


def test_the_listed_tests_are_refused_and_the_page_says_so(wherry):
    cases = [case for case in node_tests() if case.name in REFUSED_TESTS]
    assert {case.name for case in cases} == REFUSED_TESTS
    assert faults_of(run_cases(wherry, cases)) == []
    assert set(re.findall(r"`(test_\w+)`", PAGE)) == REFUSED_TESTS, "make conformance"


def test_a_node_test_of_each_kind_that_is_left_out_is_refused(wherry):
    last = {why_ineligible(case): case for case in node_tests()}
    cases = [case for kind, case in last.items() if kind not in SUPPORTED]
    assert len(cases) == 5
    assert [str(o) for o in run_cases(wherry, cases) if o.verdict != REFUSED] == []


@pytest.mark.slow
def test_all_node_tests(wherry):
    assert faults_of(run_cases(wherry, node_tests())) == []


def test_every_operator_of_the_main_domains_is_imported_or_has_a_reason():
    table = {(op.domain, op.name): op for op in importer_table()}
    for schema in onnx.defs.get_all_schemas():
        if schema.domain in ("", "ai.onnx.ml"):
            op = table[schema.domain, schema.name]
            assert op.imported or op.note


def test_the_page_lists_the_importers_table():
    groups = re.findall(r"^\| (`[A-Z][^|]*) \| (.*) \|$", PAGE, re.MULTILINE)
    rows = [(name.strip("`"), note) for names, note in groups for name in names.split(", ")]
    assert sorted(rows) == sorted((op.name, op.note) for op in importer_table()), "make conformance"
