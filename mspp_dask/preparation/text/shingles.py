"""Counts the shingles of a block of texts. A shingle is a run of words or of characters."""

import re
import unicodedata
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from mspp_dask.preparation.text import kernels

# Scripts that put no spaces between words, by how the names of their characters begin.
UNSPACED = re.compile("CJK|IDEOGRAPHIC|HIRAGANA|(HALFWIDTH )?KATAKANA|THAI |LAO |KHMER|MYANMAR")


def _class_of(character: str) -> int:
    category = unicodedata.category(character)
    if character.isspace():
        return kernels.SPACE
    if category.startswith("M"):
        return kernels.MARK
    if not (character.isalnum() or character == "_"):
        return kernels.OTHER
    unspaced = category.startswith("L") and UNSPACED.match(unicodedata.name(character, ""))
    return kernels.STANDS_ALONE if unspaced else kernels.LETTER


# The class of every code point. Beyond ASCII it is filled in as the characters are met.
_CLASSES = np.zeros(0x110000, np.uint8)
_CLASSES[:128] = [_class_of(chr(code)) for code in range(128)]


@dataclass(frozen=True)
class Shingles:
    by_words: bool
    size: int

    def count(self, texts: list[str]) -> csr_array:
        """Return how often each text has each shingle, with a column for each shingle's hash."""
        folded = [
            text if text.isascii() else unicodedata.normalize("NFC", text.casefold())
            for text in texts
        ]
        ends = np.cumsum([0, *map(len, folded)], dtype=np.int64)
        joined = "".join(folded)
        codes = np.frombuffer(joined.encode("utf-32-le", "surrogatepass"), np.uint32)
        if not joined.isascii():
            wide = codes[codes > 127]
            for code in np.unique(wide[_CLASSES[wide] == kernels.UNKNOWN]).tolist():
                _CLASSES[code] = _class_of(chr(code))
        rows = kernels.count_shingles(codes, ends, _CLASSES, self.by_words, self.size)
        return csr_array(rows, (len(texts), kernels.COLUMNS))
