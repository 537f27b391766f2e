"""Groups of unfamiliar texts, each of which may be a class that the model lacks."""

import asyncio
import heapq
from collections import Counter
from typing import Any

import numpy as np
from sklearn.cluster import AgglomerativeClustering

from .._features.hashing import words_of
from .decisions import id_of
from .forms import Form, opening_of, text_of
from .pool import Pool
from .queue import READ, fetch
from .service import Service
from .suspects import SHOWN

_COMPARED, _LATEST = 1000, 4000  # the most doubtful, of so many open questions
_CLEARLY = 0.8  # the least strength of a group
#: The least mean similarity within a group, by words and by sentence vectors.
_ALIKE, _ALIKE_IN_MEANING = 0.2, 0.55
_SMALLEST_GROUP, _MOST_GROUPS, _MOST_MEMBERS, _KEYWORDS = 4, 6, 20, 4


async def groups_of(service: Service, pool: Pool | None) -> list[dict[str, Any]]:
    """The clearest first."""
    doubts = service.decisions.open_doubts()
    numbers = heapq.nlargest(_COMPARED, heapq.nlargest(_LATEST, doubts), key=doubts.__getitem__)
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
    similarity, covered, _ = model._similarities([*map(Form.of(model).shaped, texts.values())])
    least = _ALIKE if model.encoder is None else _ALIKE_IN_MEANING
    clusters = AgglomerativeClustering(
        None, metric="precomputed", linkage="average", distance_threshold=1 - least
    ).fit_predict((1 - similarity).clip(0))
    ids, words = [*texts], [{*words_of(text_of(x))} for x in texts.values()]
    holding, groups = Counter(word for own in words for word in own), []
    for cluster in np.flatnonzero(np.bincount(clusters) >= _SMALLEST_GROUP):
        at = np.flatnonzero(clusters == cluster)
        within, known = similarity[np.ix_(at, at)], covered[at].mean()
        likeness = (within.sum(axis=1) - 1) / (len(at) - 1)
        # Texts of a known class are about as near to something learned as to their nearest fellow.
        strength = (np.sort(within)[:, -2].mean() - known) * np.sqrt(len(at))
        if likeness.mean() > known and strength > _CLEARLY:
            shown = [ids[i] for i in at[np.argsort(-likeness)[:_MOST_MEMBERS]]]
            counts = Counter(word for i in at for word in words[i] if word.isalnum())
            keywords = sorted(counts, key=lambda own: (-(counts[own] ** 2) / holding[own], own))
            members = [{"id": id, "x": opening_of(texts[id], SHOWN)} for id in shown]
            group = {"size": len(at), "words": keywords[:_KEYWORDS], "texts": members}
            groups.append((-strength, group))
    return [group for _, group in sorted(groups, key=lambda own: own[0])[:_MOST_GROUPS]]
