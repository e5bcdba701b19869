"""Run `guide.py` cell by cell, and write its text, code and output to `docs/guide.md`.

The same cells, not yet run, go to `docs/guide.ipynb`.
"""

import contextlib
import io
import json
import re
from collections.abc import Iterator
from pathlib import Path

HERE = Path(__file__).parent


def cells() -> Iterator[tuple[str, str]]:
    """Each one's kind, "markdown" or "code", and its text."""
    for cell in (HERE / "guide.py").read_text(encoding="utf-8").split("# %%")[1:]:
        heading, _, body = cell.partition("\n")
        if "[markdown]" in heading:
            yield "markdown", re.sub(r"(?m)^# ?", "", body).strip()
        else:
            yield "code", body.strip()


def notebook() -> str:
    extras = {"markdown": {}, "code": {"execution_count": None, "outputs": []}}
    listed = [
        {"cell_type": kind, "metadata": {}, "source": text} | extras[kind] for kind, text in cells()
    ]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    content = {"nbformat": 4, "nbformat_minor": 4, "metadata": {"kernelspec": kernel}}
    return json.dumps(content | {"cells": listed}, indent=1) + "\n"


def build() -> tuple[str, dict]:
    """The page, and the names that the script left."""
    parts, names = ["<!-- Built by: python docs/scripts/build_guide.py -->"], {}
    for kind, body in cells():
        if kind == "markdown":
            parts.append(body)
            continue
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(body, names)
        parts.append(f"```python\n{body}\n```")
        if output := printed.getvalue().rstrip():
            parts.append(f"```text\n{output}\n```")
    return "\n\n".join(parts) + "\n", names


if __name__ == "__main__":
    (HERE.parent / "guide.md").write_text(build()[0], encoding="utf-8")
    (HERE.parent / "guide.ipynb").write_text(notebook(), encoding="utf-8")
