"""Hashes that stand for rare levels. Model files store them, so they must never change.

ONNX has no operator that reads a string's characters, but a regular expression can test one bit of
one. So short ASCII strings get a hash that a graph can work out, and others a SHA-256.
"""

import hashlib
import re

import numpy as np

from outfold.graph import Value, side_by_side

LENGTH = 12  # characters: the number of words, or x for a SHA-256, and then hexadecimal digits
_WORD, _MOST_WORDS, _BITS = 8, 6, 7  # characters in a word, words, and bits in a character
_PLAIN = r"[\x01-\x7f]"
_IS_PLAIN = re.compile(rf"{_PLAIN}{{1,{_WORD * _MOST_WORDS}}}")
_FACTORS = 0xBF58476D1CE4E5B9, 0x94D049BB133111EB
_SHIFT, _DROPPED = 31, 64 - 4 * (LENGTH - 1)


def sha(text: str) -> str:
    return "x" + hashlib.sha256(text.encode(errors="replace")).hexdigest()[: LENGTH - 1]


def level_hash(text: str) -> str:
    if not _IS_PLAIN.fullmatch(text):
        return sha(text)
    content, state = text.encode(), 0
    for start in range(0, len(content), _WORD):
        state += int.from_bytes(content[start : start + _WORD], "little")
        for factor in _FACTORS:
            state = state * factor % 2**64
            state ^= state >> _SHIFT
    return f"{-(-len(content) // _WORD)}{state >> _DROPPED:0{LENGTH - 1}x}"


def level_hashes_in_graph(strings: Value, n_words: int) -> Value:
    """The digits of `level_hash` as a number, or -1 for a string of more words or other letters."""

    def matches(pattern: str) -> Value:
        return strings.apply("RegexFullMatch", dtype=bool, pattern=f"(?s){pattern}")

    classes = [
        "".join(
            rf"\x{low:02x}-\x{low + 2**bit - 1:02x}" for low in range(2**bit, 128, 2 ** (bit + 1))
        )
        for bit in range(_BITS)
    ]
    places = np.array([1 << (8 * at + bit) for at in range(_WORD) for bit in range(_BITS)])
    state = strings.graph.constant(0, np.int64)
    for start in range(0, n_words * _WORD, _WORD):
        tests = [f".{{{start + at}}}[{each}].*" for at in range(_WORD) for each in classes]
        bits = [matches(each).apply("Unsqueeze", np.array([1])) for each in tests]
        # A product with a vector of whole numbers, as ONNX Runtime sums those in floating point.
        word = side_by_side(bits).cast(np.int64).apply("Transpose", perm=[0, 2, 1]) @ places
        mixed = state + word
        for factor in _FACTORS:
            mixed = xor_shifted(mixed * np.uint64(factor).astype(np.int64), _SHIFT)
        state = mixed.replaced(word.equals(0), state)
    is_plain = matches(f"{_PLAIN}{{1,{n_words * _WORD}}}")
    return _shifted(state, _DROPPED).replaced(is_plain.apply("Not"), -1)


def _shifted(keys: Value, count: int) -> Value:
    return (
        keys.cast(np.uint64).apply("BitShift", np.uint64(count), direction="RIGHT").cast(np.int64)
    )


def xor_shifted(keys: Value, count: int) -> Value:
    return keys.apply("BitwiseXor", _shifted(keys, count))
