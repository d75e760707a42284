"""The log-likelihood of rows that a default fit has not seen, beside that of a peer's default."""

import re
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pydoc_data.topics import topics
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln, logsumexp, softmax
from sklearn import datasets, decomposition, mixture
from sklearn.feature_extraction.image import extract_patches_2d
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.preprocessing import normalize

import latentia as lt
from benchmarks.measure import row
from benchmarks.real_tables import BATTERIES, MEASUREMENTS, SERIES

N_SPLITS = 3
SMOOTHING = 0.01

type Scorer = Callable[[Any, Any, int], float]
"""From the rows to fit, the rows to score and a seed, to the mean log-density."""


class Contest(NamedTuple):
    name: str
    x: Any
    ours: Scorer
    theirs: Scorer
    is_series: bool = False


def _mean_score(make: Callable[..., Any], fitted: Any, scored: Any, seed: int) -> float:
    return float(make(random_state=seed).fit(fitted).score_samples(scored).mean())


def _gaussians(name: str, x: Any, k: int) -> Contest:
    ours, theirs = (partial(_mean_score, partial(own.GaussianMixture, k)) for own in (lt, mixture))
    return Contest(f"{name}, K={k}", np.asarray(x, float), ours, theirs)


def _tables() -> Iterator[Contest]:
    for table in MEASUREMENTS:
        yield _gaussians(table.source, table.complete_rows(), table.k)


def _batteries() -> Iterator[Contest]:
    for table in BATTERIES:
        makers = (partial(own.FactorAnalysis, table.k) for own in (lt, decomposition))
        x = table.complete_rows().to_numpy(float)
        yield Contest(f"{table.source}, K={table.k}", x, *(partial(_mean_score, m) for m in makers))


def _digits() -> Iterator[Contest]:
    x, digit = datasets.load_digits(return_X_y=True)
    yield from (_gaussians("all digits", x, k) for k in (1, 10, 30))
    yield from (_gaussians(f"the digit {own}", x[digit == own], 1) for own in (0, 4, 8))


def _patches() -> Iterator[Contest]:
    for name in "china.jpg", "flower.jpg":
        grey = datasets.load_sample_image(name).mean(axis=2) / 255
        x = extract_patches_2d(grey, (6, 6), max_patches=4000, random_state=0).reshape(4000, -1)
        yield _gaussians(name, x, 5)
        yield _gaussians(f"{name}, less each patch's mean", x - x.mean(axis=1, keepdims=True), 5)


def _paragraphs() -> Any:
    """The words of each paragraph of Python's language reference."""
    texts = dict.fromkeys("\n\n".join(topics.values()).split("\n\n"))
    counts = CountVectorizer(min_df=2, token_pattern="[a-z]{3,}").fit_transform(texts)
    return counts[counts.sum(axis=1).A1 >= 10]


def _embeddings() -> Iterator[Contest]:
    weighted = TfidfTransformer().fit_transform(_paragraphs())
    for d, k in (32, 5), (128, 3), (256, 5):
        x = normalize(decomposition.TruncatedSVD(d, random_state=0).fit_transform(weighted))
        yield _gaussians(f"{d} dimensions", x, k)


def _smoothed(k: int, fitted: Any, scored: Any, seed: int) -> float:
    """Neither peer has a mixture of documents, so this is the textbook's, with smoothed counts."""
    posteriors = np.random.default_rng(seed).dirichlet(np.ones(k), fitted.shape[0])
    for _ in range(100):
        words = np.log(normalize(fitted.T @ posteriors + SMOOTHING, "l1", axis=0))
        shares = np.log((posteriors.sum(axis=0) + SMOOTHING) / (len(posteriors) + k * SMOOTHING))
        posteriors = softmax(fitted @ words + shares, axis=1)
    counts = scored.toarray()
    n_orders = gammaln(counts.sum(axis=1) + 1) - gammaln(counts + 1).sum(axis=1)
    return float(np.mean(n_orders + logsumexp(counts @ words + shares, axis=1)))


def _documents() -> Iterator[Contest]:
    for k in 1, 5, 20:
        ours = partial(_mean_score, partial(lt.Mixture, k, "multinomial"))
        yield Contest(f"K={k}", _paragraphs(), ours, partial(_smoothed, k))


def _chain(name: str, x: Any, k: int, family: str) -> Contest:
    from hmmlearn import hmm  # noqa: PLC0415 - the other suites run without it

    peer = getattr(hmm, f"{family.title()}HMM")

    def theirs(fitted: Any, scored: Any, seed: int) -> float:
        return float(peer(k, random_state=seed).fit(fitted).score(scored)) / len(scored)

    ours = partial(_mean_score, partial(lt.HiddenMarkovModel, k, family))
    return Contest(f"{name}, K={k}", x, ours, theirs, is_series=True)


def _sequences() -> Iterator[Contest]:
    for table in SERIES:
        if table.family != "categorical":  # hmmlearn's takes one column
            yield _chain(table.source, table.complete_rows().to_numpy(), table.k, table.family)
    letters = list(re.sub("[^a-z]+", " ", topics["types"].lower())[:12_000])
    yield _chain("letters", np.unique(letters, return_inverse=True)[1][:, None], 4, "categorical")


def _scores(contest: Contest, seed: int) -> tuple[float, float]:
    """A quarter is held out: at random, or of a series the last steps."""
    n = contest.x.shape[0]
    order = np.arange(n) if contest.is_series else np.random.default_rng(seed).permutation(n)
    fitted, scored = (contest.x[rows] for rows in np.split(order, [3 * n // 4]))
    return contest.ours(fitted, scored, seed), contest.theirs(fitted, scored, seed)


KINDS = {
    "tables": _tables,
    "factors": _batteries,
    "digits": _digits,
    "image patches": _patches,
    "embeddings": _embeddings,
    "documents": _documents,
    "sequences": _sequences,
}


def against_defaults() -> None:
    row(["data", "case", "latentia", "peer", "difference", "its range over the splits"], True)
    for kind, contests in KINDS.items():
        for contest in contests():
            with warnings.catch_warnings(action="ignore"):
                ours, theirs = np.transpose([_scores(contest, seed) for seed in range(N_SPLITS)])
            gaps = ours - theirs
            means = (f"{own.mean():z,.2f}" for own in (ours, theirs, gaps))
            row([kind, contest.name, *means, f"{gaps.min():z,.2f} to {gaps.max():z,.2f}"])
