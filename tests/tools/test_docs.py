import re

from harness.docs import run_page


def test_the_command_line_page(wherry, tmp_path):
    assert re.search(r"7 +[\d.]+ +seven", run_page("command-line.md", wherry, tmp_path))
    assert len(list(tmp_path.glob("*.html"))) == 3


def test_the_building_page(wherry, tmp_path):
    assert re.search(r"\n +7 +[\d.]+\n", run_page("building.md", wherry, tmp_path))
