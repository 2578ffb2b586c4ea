"""The manual's Python examples run, and its table of options is the declared one.

A block fenced as `py` needs the reader's own files, a server or a GPU, and is not run.
"""

import os
import re
from dataclasses import fields
from pathlib import Path

import pytest

from kokanee.options import Options
from kokanee.runtime import Runtime

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile("\n".join(examples(page)), page.name, "exec"), {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target


def option_table(declared):
    rows = ["| Option | Default | Value | Meaning |", "|---|---|---|---|"]
    for option in (option for option in fields(declared) if option.metadata):
        about = option.metadata
        only = (
            f" For {' and '.join(about['tasks'])}."
            if declared is Options and about["tasks"] != ["translate", "generate"]
            else ""
        )
        default = (
            ""
            if option.default in (None, (), "") or option.name in ("threads", "batch_rows")
            else f"`{option.default}`"
        )
        rows.append(f"| `{option.name}` | {default} | {about['kind'].expected} | {about['help']}{only} |")
    return "\n".join(rows) + "\n"


def test_the_option_tables_are_current():
    """UPDATE_DOCS=1 rewrites them."""
    page, tables = ROOT / "docs/options.md", iter([option_table(Options), option_table(Runtime)])
    current = re.sub(r"(?m)(^\|.*\n)+", lambda _: next(tables), page.read_text())
    if os.environ.get("UPDATE_DOCS"):
        page.write_text(current)
    assert page.read_text() == current
