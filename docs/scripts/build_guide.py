"""Run `guide.py` cell by cell, and write its text, code and output to `docs/guide.md`."""

import contextlib
import io
import re
from pathlib import Path

HERE = Path(__file__).parent


def build() -> tuple[str, dict]:
    """The page, and the names that the script left."""
    parts, names = ["<!-- Built by: python docs/scripts/build_guide.py -->"], {}
    for cell in (HERE / "guide.py").read_text(encoding="utf-8").split("# %%")[1:]:
        heading, _, body = cell.partition("\n")
        if "[markdown]" in heading:
            parts.append(re.sub(r"(?m)^# ?", "", body).strip())
            continue
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(body, names)
        parts.append(f"```python\n{body.strip()}\n```")
        if output := printed.getvalue().rstrip():
            parts.append(f"```text\n{output}\n```")
    return "\n\n".join(parts) + "\n", names


if __name__ == "__main__":
    (HERE.parent / "guide.md").write_text(build()[0], encoding="utf-8")
