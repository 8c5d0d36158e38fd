import re

import pytest

from tests.docs import PAGES, examples, execute
from tests.support import ROOT


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)])
async def test_examples_run_and_print_what_the_page_shows(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "example"}
    for example in examples(page):
        if example.elsewhere:
            assert page in (ROOT / example.elsewhere).read_text()
            continue
        await execute(example.source, namespace)
        printed = capsys.readouterr().out
        if example.printed is not None:
            assert printed == example.printed


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_to_files_of_the_project(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", (ROOT / page).read_text())
    assert [target for target in targets if not ((ROOT / page).parent / target).exists()] == []


def anchors_of(path):
    headings = re.findall(r"^#+ (.+)", path.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_links_to_sections_lead_to_headings(page):
    path = ROOT / page
    links = re.findall(r"\]\(([\w./-]+\.md)?#([^)\s]+)\)", path.read_text())
    targets = [(path.parent / file if file else path, anchor) for file, anchor in links]
    assert [(file.name, anchor) for file, anchor in targets if anchor not in anchors_of(file)] == []
