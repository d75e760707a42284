"""Photographs, text and other large real inputs, made from what Python's packages ship."""

import re
import sysconfig
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from scipy.fft import dctn
from sklearn.datasets import load_sample_image
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.image import extract_patches_2d
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize

from benchmarks.problems import Array


def pixels(photograph: str) -> Array:
    return load_sample_image(photograph).reshape(-1, 3).astype(float)


def _patches(photograph: str, count: int) -> Array:
    grey = load_sample_image(photograph).mean(axis=2)
    return extract_patches_2d(grey, (8, 8), max_patches=count, random_state=0)


def patches(photograph: str, count: int) -> Array:
    """Less each one's mean, which makes the last of the 64 pixels redundant."""
    x = _patches(photograph, count).reshape(count, -1)
    return (x - x.mean(axis=1, keepdims=True))[:, :-1]


def cosine_features(photograph: str, count: int, width: int) -> Array:
    """The lowest frequencies of patches. Speech recognition fits such features of sound."""
    order = np.add.outer(range(8), range(8)).argsort(axis=None, stable=True)[:width]
    return dctn(_patches(photograph, count), axes=(1, 2), norm="ortho").reshape(count, -1)[:, order]


def library_text() -> str:
    """The source of Python's standard library."""
    paths = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    return "".join(path.read_text("utf-8") for path in paths)


@cache
def documents(count: int) -> Any:
    """TF-IDF weights of Python's standard library, cut into pieces of equally many words."""
    words = re.findall("[a-z]{3,}", library_text().lower())
    pieces = map(" ".join, np.array_split(np.array(words, object), count))
    return TfidfVectorizer(min_df=3, stop_words="english").fit_transform(pieces)


def embeddings(count: int, width: int) -> Array:
    """Latent semantic analysis, as rows of length 1 in float32, like a language model's."""
    found = TruncatedSVD(width, random_state=0).fit_transform(documents(count))
    return normalize(found).astype(np.float32)
