import re

from harness import ROOT
from harness.docs import run_page


def test_the_readme_commands_run(wherry, tmp_path):
    assert "layers match the reference" in run_page("../README.md", wherry, tmp_path)
    assert (tmp_path / "digits.h").exists()


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings}


def test_every_page_is_listed_and_every_link_leads_somewhere():
    pages = sorted((ROOT / "docs").glob("*.md"))
    for page in pages:
        assert f"(docs/{page.name})" in (ROOT / "README.md").read_text()
    for page in [ROOT / "README.md", *pages]:
        for link, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / link if link else page
            assert target.exists(), f"{page.name} links to {link}"
            assert not anchor or anchor in anchors_of(target), f"{page.name}: {link}#{anchor}"
