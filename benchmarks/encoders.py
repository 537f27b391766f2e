"""Vectors as a column beside `encoder=`, and a static encoder beside model2vec."""

import tempfile
from pathlib import Path

import numpy as np

from cautious import TextClassifier
from cautious._features.sentence_encoder import SentenceEncoder, open_named

from .few_labels import ENCODER, SEEDS, shared_encoder, subsample
from .report import Targets, print_table, run_parts
from .timing import in_turn
from .trust_text import split

DISTILLED = "sentence-transformers/all-MiniLM-L6-v2"


def as_records(texts: np.ndarray, *, with_text: bool) -> list[dict[str, object]]:
    vectors = shared_encoder().vectors(texts.tolist())
    if not with_text:
        return [{"vector": vector} for vector in vectors]
    pairs = zip(texts.tolist(), vectors, strict=True)
    return [{"text": text, "vector": vector} for text, vector in pairs]


def column(folder: Path, targets: Targets) -> None:
    data = split(folder, "banking77", None)
    shared_encoder().vectors([*data.X, *data.test_X])
    rows = []
    for title, n in ("10 a class", 10), ("All", None):
        accuracies = []
        for seed in SEEDS:
            part = subsample(data, n, seed)
            shares = [part.fit(encoder=ENCODER, random_state=seed).score(part.test_X, part.test_y)]
            for with_text in (True, False):
                X, test_X = (as_records(x, with_text=with_text) for x in (part.X, part.test_X))
                model = TextClassifier(random_state=seed).fit(X, part.y)
                shares.append(model.score(test_X, part.test_y))
            accuracies.append(shares)
        encoded, as_column, alone = 100 * np.mean(accuracies, axis=0)
        rows.append([title, *(f"{share:.2f}" for share in (encoded, as_column, alone))])
        targets.at_most(f"Points lost as a column: {title}", encoded - as_column, 0.5)
    header = ["Labels", "encoder=", "Text and a column of vectors", "The column alone"]
    print_table("% accuracy on Banking77", header, rows)


def static(folder: Path, targets: Targets) -> None:
    """This part needs the extra `bench-static`. Set RAYON_NUM_THREADS=1 for one thread each."""
    from model2vec import StaticModel
    from model2vec.distill import distill

    texts = split(folder, "banking77", None).X.tolist()
    with tempfile.TemporaryDirectory() as path:
        distill(DISTILLED, pca_dims=256).save_pretrained(path)
        peer = StaticModel.from_pretrained(path)
        vectors = SentenceEncoder(path).vectors(texts)
        uncached = open_named(path).encoder
    expected = peer.encode(texts).astype(np.float64)
    cosines = (vectors * expected).sum(axis=1) / np.linalg.norm(expected, axis=1)
    # Forgetting the words before each pass makes it a first one, which is the slowest.
    _, first, later, theirs = in_turn(
        uncached.tokenizer.cache.reset,
        lambda: uncached.encode(texts),
        lambda: uncached.encode(texts),
        lambda: peer.encode(texts),
        runs=25,
    )
    speeds = (f"{len(texts) / seconds:,.0f}" for seconds in (first, later, theirs))
    header = ["Lowest cosine", "Texts a second", "Once their words are cached", "model2vec's"]
    print_table("A static encoder on Banking77", header, [[f"{cosines.min():.6f}", *speeds]])
    targets.at_least("Lowest cosine with model2vec, in thousandths", 1000 * cosines.min(), 999)
    targets.at_least("Speed as a multiple of model2vec's", theirs / first, 1)


if __name__ == "__main__":
    run_parts(__doc__, column, static)
