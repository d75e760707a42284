"""The manual's commands run, and its links lead somewhere."""

import re
import shlex

import pytest
from command import invoke
from examples import ROOT, run_page

import latentia as lt

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
COMMANDS = {
    page.name: commands
    for page in [*PAGES, ROOT / "Makefile"]
    if (
        commands := re.findall(
            r"^(?:\t\$\(BIN\)/)?latentia (\w+ \S+\.\w+ .*)$", page.read_text("utf-8"), re.M
        )
    )
}


@pytest.mark.parametrize("page", COMMANDS)
def test_commands(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for command in COMMANDS[page]:
        arguments = [str(ROOT / w) if w.startswith("src/") else w for w in shlex.split(command)]
        result = invoke(*arguments)
        assert result.exit_code == 0, (command, result.stderr)


def slug(heading):
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        if target.startswith("https:") or (
            target.endswith(".png") and (page.parent / target).exists()
        ):
            continue
        text = (page.parent / (target or page.name)).read_text("utf-8")
        headings = re.findall(r"^#+ (.*)$", text, re.M)
        assert not anchor or anchor in [slug(heading) for heading in headings]


def test_the_reference_has_every_public_name():
    text = (ROOT / "docs" / "reference.md").read_text("utf-8")
    assert set(re.findall(r"(?:::: latentia|`lt)\.(\w+)(?![\w.])", text)) == {*lt.__all__, "NAME"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_python_prints_what_the_page_shows(page):
    for printed, shown in run_page(page)[1]:
        assert printed == shown
