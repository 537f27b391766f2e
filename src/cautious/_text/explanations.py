"""The words for and against a text's label."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import numpy as np

from .._features.documents import Batch
from .._features.records import in_column, spelt
from .._io.frames import Series
from .._protocol import Evidence, Explanation
from ..kernels import _backend
from ..kernels._reference.text.blend import blend_views
from ..kernels._reference.text.calibration import uncertainty_of
from ..kernels._reference.text.examples import meaning_of
from ..kernels._reference.text.lexicon import Reading, in_order_sum, rows_of
from ..kernels._reference.text.lists import cells_of
from ..kernels._reference.text.scoring import read
from ..kernels._reference.text.tags import blend_tags, priors_of
from ..kernels._reference.text.terms import terms_of, with_fingerprint
from ..kernels._reference.text.votes import dissent
from ..kernels._structures import Floats, Records
from .fitted_state import TextState
from .term_table import TermTable

_EXAMPLES = 3


@dataclass(frozen=True, kw_only=True)
class TextExplanation(Explanation):
    """The evidence for a text's label over the runner-up, in log odds.

    Over all the words, the evidence, `meaning` and `prior` add up to the log odds of the two
    classes, as they are before the last step of calibration.

    Attributes
    ----------
    label, runner_up
        The two likeliest classes. `runner_up` is None where there is only one, and for a tag,
        whose evidence is for yes over no.
    probability : float
    words_for, words_against : dict
        From a word, folded as the model reads it, to its evidence, the strongest first. The
        evidence against is negative. For counts, a word is a column's name or position. For a
        record it is like "subject: refund" or "plan = pro".
    prior : float
        The part that comes from the sizes of the classes.
    meaning : float
        With an encoder, the part that comes from the text's sentence vector.
    examples : tuple
        With an encoder, up to three learned texts that are nearest in meaning: the opening of each,
        its label or tuple of labels, and its cosine with the text.
    """

    words_for: dict[Any, float]
    words_against: dict[Any, float]
    prior: float
    meaning: float = 0.0
    examples: tuple[tuple[str, Any, float], ...] = ()

    @property
    def evidence(self) -> tuple[Evidence, ...]:
        """The words for, the words against and the meaning, each with a `text` and a `weight`."""
        weights = [*self.words_for.items(), *self.words_against.items()]
        if self.meaning:
            weights.append(("(meaning)", self.meaning))
        return tuple(Evidence(text=str(word), weight=weight) for word, weight in weights)


def explain(fitted: TextState, batch: Batch, top: int) -> TextExplanation:
    table, labels, source = fitted.table, fitted.labels, fitted.encoded(batch).documents
    reading, (more, has_meaning) = (
        read(table, source, 0, fitted.tokenizer),
        _meaning(table, source, None),
    )
    products = reading.products()
    prediction = blend_views(table, in_order_sum(products), more, has_meaning)
    weights = table.blend["blend_weights"]
    pair = np.argsort(-prediction.scores, kind="stable")[:2]
    has_rival = bool(np.count_nonzero(table.sizes) > 1)
    evidence, prior, meaning = np.zeros(len(products)), 0.0, 0.0
    if has_rival:
        # A view is a multiple of its terms' sum, so each term has its share of the view.
        parts = products[:, :, pair].astype(np.float64)
        sums = parts.sum(axis=0)
        views = prediction.views[pair, :2].T * weights[:2, None]
        scales = np.divide(views, sums, np.zeros_like(sums), where=sums != 0)
        evidence = (parts * scales).sum(axis=1) @ [1, -1]
        meaning = float(prediction.views[pair, 3:] @ weights[3:] @ [1, -1])
        prior = float(prediction.scores[pair] @ [1, -1] - evidence.sum() - meaning)
    words_for, words_against = _strongest(fitted, batch, reading, evidence, top)
    return TextExplanation(
        label=labels[pair[0]],
        runner_up=labels[pair[1]] if has_rival else None,
        probability=1
        - max(uncertainty_of(table.state, prediction), dissent(reading, prediction.best)),
        words_for=words_for,
        words_against=words_against,
        prior=prior,
        meaning=meaning,
        examples=_examples(fitted, source),
    )


def explain_tag(fitted: TextState, batch: Batch, tag: Any, top: int) -> TextExplanation:
    """A word's evidence is what it adds to the tag's own two views."""
    table, k, source = fitted.table, fitted.index[tag], fitted.encoded(batch).documents
    reading, priors = read(table, source, 0, fitted.tokenizer), priors_of(table)
    more, has_meaning = _meaning(table, source, priors)
    products = reading.products()
    prediction = blend_tags(
        table, in_order_sum(products), bool(reading.rows.any()) or has_meaning, more
    )
    (linear, overlap), weights = products[:, :, k].T.astype(float), table.blend["blend_weights"]
    evidence = weights[0] * 4 / table.state["unit"] * linear
    evidence += weights[1] * prediction.views[k, 1] * overlap / (overlap.sum() or 1)
    meaning = (
        float((prediction.views[k, 3:] - [0.5 * priors[k], 0]) @ weights[3:])
        if has_meaning
        else 0.0
    )
    words_for, words_against = _strongest(fitted, batch, reading, evidence, top)
    return TextExplanation(
        label=tag,
        runner_up=None,
        probability=float(prediction.probabilities[k]),
        words_for=words_for,
        words_against=words_against,
        prior=float(prediction.scores[k] - evidence.sum() - meaning),
        meaning=meaning,
        examples=_examples(fitted, source),
    )


def _meaning(table: TermTable, source: Any, odds: Floats | None) -> tuple[Floats | None, bool]:
    if table.examples is None:
        return None, False
    views, nearest = meaning_of(table.examples, table.n_classes, source.codes[0], odds)
    return views, nearest is not None


def _examples(fitted: TextState, source: Any) -> tuple[tuple[str, Any, float], ...]:
    found, labels = [], fitted.labels
    for text, own, cosine in (
        fitted.examples.nearest(source.codes[0], _EXAMPLES) if fitted.examples else ()
    ):
        names = tuple(labels[k] for k in own)
        is_single = len(names) == 1 and not len(fitted.table.tags)
        found.append((text, names[0] if is_single else names, cosine))
    return tuple(found)


def learned_under(fitted: TextState, batch: Batch) -> list[set[Any]]:
    """A text's fingerprint is a term, so it is in the profile of each class that learned it."""
    source, table, labels = batch.documents, fitted.table, fitted.labels
    if isinstance(source, Records):
        fingerprints = source.own.columns[source.own.indptr[1:] - 1]
    else:
        fingerprints = np.zeros(batch.n_rows, np.int32)
        for i, text in enumerate(source):
            _, keys, counts = _backend.active.count_terms([text], fitted.tokenizer)
            fingerprints[i] = with_fingerprint(keys, counts.astype(np.float32))[0][-1:].sum()
    rows = rows_of(table, fingerprints) * (fingerprints < 0)
    roots = (cells_of(table, row)[0, 1] for row in rows[:, None])
    return [{labels[k] for k in own.nonzero()[0]} for own in roots]


def _strongest(
    fitted: TextState, batch: Batch, reading: Reading, evidence: Floats, top: int
) -> tuple[dict[Any, float], dict[Any, float]]:
    """For and against. A piece's evidence is shared among the words that it came from."""
    sources, words = _sources(fitted, batch, reading), Counter[Any]()
    for key, odds in zip(reading.keys.tolist(), evidence.tolist(), strict=True):
        for word in sources[key]:
            words[word] += odds / len(sources[key])
    ranked: list[tuple[Any, float]] = [*words.most_common()]
    against = {word: odds for word, odds in ranked[::-1][:top] if odds < 0}
    return {word: odds for word, odds in ranked[:top] if odds > 0}, against


def _sources(fitted: TextState, batch: Batch, reading: Reading) -> defaultdict[int, list[Any]]:
    sources: defaultdict[int, list[Any]] = defaultdict(list)
    tokenizer, tokenize = fitted.tokenizer, _backend.active.tokenize
    if not batch.is_text:
        for key in reading.keys[reading.keys >= 0].tolist():
            sources[key].append(fitted.column_names[key] if fitted.column_names else key)
    elif not batch.has_columns:
        for key, _, tokens in terms_of(tokenize(batch.documents[0], tokenizer), tokenizer):
            sources[key] += tokens
    else:
        frame, columns = batch.documents, fitted.columns_for(batch)
        texts, places = {n: own[0] for n, own in columns.texts(frame).items()}, defaultdict(list)
        phrases = {name: own[0] for name, own in columns.phrases(frame).items()}
        for name, text in (texts | phrases).items():
            for key, _, tokens in terms_of(own := tokenize(text, tokenizer), tokenizer):
                if key >= 0:
                    sources[in_column(name, np.array([key])).item()] += [
                        f"{name}: {t}" for t in tokens
                    ]
            for token in dict.fromkeys(own) if name in texts else ():
                places[token].append(f"{name}: {token}")
        for key, _, tokens in terms_of(tokenize("\n".join(texts.values()), tokenizer), tokenizer):
            sources[key] += [word for token in tokens for word in places[token] or [token]]
        for name, keys in columns.value_keys(frame).items():
            for key in keys[keys >= 0].tolist():
                sources[key].append(f"{name} = {_shown(frame.columns[name])}")
    return sources


def _shown(series: Series) -> str:
    value = series.values[:1].tolist()[0]
    if series.type == "date" and -6e10 < value < 2e11:  # the years that Python has
        return str(datetime(1970, 1, 1) + timedelta(seconds=value)).removesuffix(" 00:00:00")
    return spelt(value)
