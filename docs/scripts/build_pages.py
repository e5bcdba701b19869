"""Run `guide.py` and `tutorial.py` cell by cell, and write their text, code and output as pages.

The guide's cells, not yet run, also go to `guide.ipynb`. The tutorial's pictures need Chromium.
"""

import contextlib
import io
import json
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1]
PICTURES = {"why": (720, None), "report": (1000, 860)}  # width, and height unless it is all shown


def cells(name: str) -> Iterator[tuple[str, str]]:
    """Each one's kind, "markdown" or "code", and its text."""
    script = (DOCS / "scripts" / f"{name}.py").read_text(encoding="utf-8")
    for cell in re.split(r"(?m)^# %%", script)[1:]:
        heading, _, body = cell.partition("\n")
        if "[markdown]" in heading:
            yield "markdown", re.sub(r"(?m)^# ?", "", body).strip()
        else:
            yield "code", body.strip()


def notebook() -> str:
    extras = {"markdown": {}, "code": {"execution_count": None, "outputs": []}}
    listed = [
        {"cell_type": kind, "metadata": {}, "source": text} | extras[kind]
        for kind, text in cells("guide")
    ]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    content = {"nbformat": 4, "nbformat_minor": 4, "metadata": {"kernelspec": kernel}}
    return json.dumps(content | {"cells": listed}, indent=1) + "\n"


def build(name: str) -> tuple[str, dict]:
    """The page, and the names that the script left."""
    parts, names = ["<!-- Built by: python docs/scripts/build_pages.py -->"], {}
    for kind, body in cells(name):
        if kind == "markdown":
            parts.append(body)
            continue
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(body, names)
        parts.append(f"```python\n{body}\n```")
        if output := printed.getvalue().rstrip():
            parts.append(f"```text\n{output}\n```")
    return "\n\n".join(parts) + "\n", names


def take_pictures() -> None:
    from playwright.sync_api import sync_playwright

    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        for name, (width, height) in PICTURES.items():
            page = browser.new_page(viewport={"width": width, "height": height or 100})
            page.goto(Path(f"{name}.html").resolve().as_uri())
            page.screenshot(path=DOCS / f"{name}.png", full_page=not height)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name in ("guide", "tutorial"):
            (DOCS / f"{name}.md").write_text(build(name)[0], encoding="utf-8")
        take_pictures()
    (DOCS / "guide.ipynb").write_text(notebook(), encoding="utf-8")
