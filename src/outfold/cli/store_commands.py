"""`outfold store`."""

from pathlib import Path
from typing import Annotated

import typer

from outfold.cli import options as given

app = typer.Typer(help="List or prune a run store.", no_args_is_help=True, rich_markup_mode=None)
Folder = Annotated[Path, typer.Argument(metavar="FOLDER", help="As given to fit --store.")]


@app.command("list", epilog="Example: outfold store list runs")
def list_entries(folder: Folder, as_json: given.Json = False) -> None:
    """Show each stored candidate, with its fits, size and last use."""
    from outfold.cli.display import print_json, print_table
    from outfold.store.folder import Store

    entries = Store(folder).entries()
    if as_json:
        print_json(entries.reset_index().to_dict("records"))
        return
    formats = {"fit_seconds": "{:.1f}", "megabytes": "{:.2f}", "last_used": "{:%Y-%m-%d %H:%M}"}
    print_table(entries.reset_index(), formats | {"rows": "{:,}"})
    print(f"{entries['fits'].sum():,} fits in {entries['megabytes'].sum():,.1f} MB.")


@app.command(epilog="Example: outfold store prune runs --older-than 30")
def prune(
    folder: Folder,
    ids: Annotated[list[str] | None, typer.Argument(help="Entries, from store list.")] = None,
    older_than: Annotated[
        float | None, typer.Option(metavar="DAYS", help="Also those unused for this long.")
    ] = None,
    keep_predictions: Annotated[
        bool, typer.Option("--keep-predictions", help="Remove only their fitted models.")
    ] = False,
) -> None:
    """Remove entries, and any damaged or stray files."""
    from outfold.store.folder import Store

    store = Store(folder)
    freed = store.prune(ids or (), older_than_days=older_than, keep_predictions=keep_predictions)
    print(f"Freed {freed:,.1f} MB.")
