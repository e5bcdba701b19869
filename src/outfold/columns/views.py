"""Further encodings of strings, beside a text's words or a category's levels."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import pandas as pd

from outfold.columns.sentences import Sentences
from outfold.columns.text import Terms
from outfold.keeping import Keep

type Embed = Callable[[list[pd.Series]], Sentences | None]


@dataclass
class View:
    column: str
    encoder: Terms | Sentences


def find_views(
    columns: Mapping[str, pd.Series], most_characters: float, keep: Keep, embed: Embed | None
) -> list[View]:
    """Each column's runs of letters, and its embeddings if they are asked for."""
    views = [
        View(name, terms)
        for name, column in columns.items()
        if (terms := Terms.of(column, most_characters / len(columns), keep, of_letters=True))
    ]
    sentences = embed(list(columns.values())) if embed and columns else None
    return views + [View(name, sentences) for name in columns if sentences]
