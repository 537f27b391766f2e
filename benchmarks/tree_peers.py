"""scikit-learn's boosted trees, which see no link. Each gives every row's class probabilities."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.decomposition import TruncatedSVD
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder, TargetEncoder

from .graphs import Labelled

_MAX_CATEGORIES = 255  # that the trees take; rarer values become one
_N_COMPONENTS = 32  # of a text's tf-idf


def _boosted(seed: int, categories: Sequence[int] = ()) -> HistGradientBoostingClassifier:
    return HistGradientBoostingClassifier(
        early_stopping=True, categorical_features=list(categories) or None, random_state=seed
    )


def trees(data: Labelled, known: np.ndarray, seed: int = 0) -> np.ndarray:
    """On a graph's attributes."""
    x = data.features.toarray() if sparse.issparse(data.features) else data.features
    return _boosted(seed).fit(x[known], data.y[known]).predict_proba(x)


def table_trees(
    table: pd.DataFrame,
    y: np.ndarray,
    known: np.ndarray,
    seed: int,
    *,
    encoded: Sequence[str] = (),
    texts: Sequence[str] = (),
) -> np.ndarray:
    """Columns of strings are categories, but for `texts` and the target-`encoded` ones."""
    strings = table.select_dtypes(exclude="number").columns
    table = table.fillna(dict.fromkeys(strings, ""))
    categories = [name for name in strings if name not in (*encoded, *texts)]
    ordinal = OrdinalEncoder(
        handle_unknown="use_encoded_value", unknown_value=np.nan, max_categories=_MAX_CATEGORIES
    )
    components = make_pipeline(TfidfVectorizer(), TruncatedSVD(_N_COMPONENTS, random_state=seed))
    columns = make_column_transformer(
        (ordinal, categories),
        (TargetEncoder(cv=KFold(5, shuffle=True, random_state=seed)), list(encoded)),
        *((components, name) for name in texts),
        remainder="passthrough",
    )
    model = make_pipeline(columns, _boosted(seed, range(len(categories))))
    return model.fit(table.iloc[known], y[known]).predict_proba(table)
