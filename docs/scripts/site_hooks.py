"""What the site adds to the pages in `docs`: the references, and the files that they link to."""

import subprocess
import sys
from pathlib import Path

from mkdocs.structure.files import File

import outfold

ROOT = Path(__file__).resolve().parents[2]


def on_files(files, config):
    typer = [sys.executable, "-m", "typer", "outfold.cli.app", "utils", "docs", "--name", "outfold"]
    pages = {
        "reference/commands.md": subprocess.check_output(typer, text=True),
        "reference/python.md": "# Python\n\n"
        + "\n\n".join(f"::: outfold.{n}" for n in outfold.__all__),
    }
    for path in [*ROOT.glob("examples/**/*.py"), ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md"]:
        pages[path.relative_to(ROOT).as_posix()] = path.read_text(encoding="utf-8")
    for name, content in pages.items():
        files.append(File.generated(config, name, content=content))
    return files


def on_page_markdown(markdown, **_):
    """In the repository, those files are beside `docs`."""
    return markdown.replace("](../", "](").replace("](docs/", "](")
