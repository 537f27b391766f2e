"""Groups of unfamiliar texts, each of which may be a class that the model lacks."""

import asyncio
import heapq
from collections import Counter
from typing import Any

import numpy as np
from sklearn.cluster import AgglomerativeClustering

from .._features.texts import words_of
from ..stream._text.serving import likeness_of
from .decisions import id_of
from .forms import Form, opening_of, text_of
from .pool import Pool
from .queue import READ, fetch
from .service import Service
from .suspects import SHOWN

_COMPARED = 1000  # the latest open questions
#: A group's texts are more like each other than like anything learned: far more, unless they have
#: under this share of the usual likeness to that.
_FAR_MORE, _STRANGE = 2.0, 0.85
#: The least mean similarity within a group, by words and by sentence vectors.
_ALIKE, _ALIKE_IN_MEANING = 0.15, 0.55
_SMALLEST_GROUP, _MOST_GROUPS, _MOST_MEMBERS, _KEYWORDS = 4, 6, 20, 4


async def groups_of(service: Service, pool: Pool | None) -> list[dict[str, Any]]:
    """The least familiar first."""
    numbers = heapq.nlargest(_COMPARED, service.decisions.open_doubts())
    found = filter(None, (fetch(service, id_of(number), "picked") for number in numbers))
    texts = {own.id: opening_of(own.x, READ) for own in found}
    if pool:
        texts |= {id: opening_of(x, READ) for id, x in pool.sample(_COMPARED - len(texts)).items()}
    texts = {id: texts[id] for id in {text_of(x): id for id, x in texts.items()}.values()}
    if len(texts) < _SMALLEST_GROUP:
        return []
    return await asyncio.to_thread(_groups, await service.keeper.twin(), texts)


def _groups(model: Any, texts: dict[str, Any]) -> list[dict[str, Any]]:
    """A model may be sure of a stranger, so its likeness to what is learned tells more."""
    similarity, covered, _ = likeness_of(model, [*map(Form.of(model).shaped, texts.values())])
    least = _ALIKE if model.encoder is None else _ALIKE_IN_MEANING
    clusters = AgglomerativeClustering(
        None, metric="precomputed", linkage="average", distance_threshold=1 - least
    ).fit_predict((1 - similarity).clip(0))
    ids, words = [*texts], [{*words_of(text_of(x))} for x in texts.values()]
    holding, groups = Counter(word for own in words for word in own), []
    for cluster in np.flatnonzero(np.bincount(clusters) >= _SMALLEST_GROUP):
        at = np.flatnonzero(clusters == cluster)
        likeness = (similarity[np.ix_(at, at)].sum(axis=1) - 1) / (len(at) - 1)
        known, is_strange = covered[at].mean(), covered[at].mean() < _STRANGE * np.median(covered)
        if likeness.mean() > known * (1 if is_strange else _FAR_MORE):
            shown = [ids[i] for i in at[np.argsort(-likeness)[:_MOST_MEMBERS]]]
            counts = Counter(word for i in at for word in words[i] if word.isalnum())
            keywords = sorted(counts, key=lambda own: (-(counts[own] ** 2) / holding[own], own))
            members = [{"id": id, "x": opening_of(texts[id], SHOWN)} for id in shown]
            group = {"size": len(at), "words": keywords[:_KEYWORDS], "texts": members}
            groups.append(((known, -len(at)), group))
    return [group for _, group in sorted(groups, key=lambda own: own[0])[:_MOST_GROUPS]]
