"""The manual's examples run, its links lead somewhere, and its reference is current."""

import re
import runpy
from pathlib import Path

import make_picture
import make_reference
import pytest
from matplotlib.image import imread

import bayesel as bs

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = {page.name: re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL) for page in PAGES}


@pytest.mark.parametrize("name", [name for name, blocks in EXAMPLES.items() if blocks])
def test_examples_run_without_error_or_warning(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # for the files that they write
    exec(compile("\n".join(EXAMPLES[name]), name, "exec"), {})


def test_quick_start_and_its_picture(capsys, tmp_path):
    result = runpy.run_path(str(ROOT / "docs" / "quickstart.py"))["result"]
    assert "'gamma' is the most probable model" in capsys.readouterr().out
    make_picture.draw(result, tmp_path / "picture.png")
    assert imread(tmp_path / "picture.png").shape == imread(ROOT / "docs" / "quickstart.png").shape


def test_the_reference_has_every_public_name():
    listed = {name.split(".")[0] for names in make_reference.TOPICS.values() for name in names}
    assert listed == set(bs.__all__), "Add the name to TOPICS in docs/make_reference.py."


def test_the_reference_is_current():
    assert make_reference.PAGE.read_text("utf-8") == make_reference.reference(), "Run docs/make_reference.py."


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    manual = "".join(page.read_text("utf-8") for page in PAGES if page.name == "families.md")
    assert [page.name for page in PAGES[1:] if f"{page.name})" not in readme + manual] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    for link, name, anchor in re.findall(r"\]\(((?!http)([^)#]*)#?([^)]*))\)", prose):
        target = page.parent / name if name else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings], link
