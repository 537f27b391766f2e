"""What people use today. Each gives every node's class probabilities, from the known labels."""

import numpy as np
import torch
from scipy import sparse
from sklearn.linear_model import LogisticRegressionCV
from sklearn.model_selection import KFold
from sklearn.preprocessing import StandardScaler, normalize
from torch.nn import functional
from torch_geometric.nn import GCNConv, LabelPropagation
from torch_geometric.utils import to_undirected

from .graphs import Labelled


def _features(data: Labelled) -> sparse.csr_array:
    if data.features is None:
        return sparse.csr_array(sparse.eye(len(data.y)))
    if sparse.issparse(data.features):
        return data.features
    return sparse.csr_array(StandardScaler().fit_transform(data.features))


def _edges(data: Labelled) -> torch.Tensor:
    return to_undirected(torch.as_tensor(data.links.T, dtype=torch.long), num_nodes=len(data.y))


def gcn(data: Labelled, known: np.ndarray, seed: int = 0) -> np.ndarray:
    """Two layers of 64, dropout 0.5 between, 200 epochs; a fifth of the labels pick the epoch."""
    torch.manual_seed(seed)
    torch.set_flush_denormal(True)  # decayed weights would otherwise slow it several times
    x = torch.as_tensor(_features(data).astype(np.float32).toarray())
    edges, y = _edges(data), torch.as_tensor(data.y)
    known = np.random.default_rng(seed).permutation(known)
    check, train = np.split(known, [len(known) // 5])
    layers = torch.nn.ModuleList(
        [GCNConv(x.shape[1], 64, cached=True), GCNConv(64, int(y.max()) + 1, cached=True)]
    )
    optimizer = torch.optim.Adam(layers.parameters(), lr=0.01, weight_decay=5e-4)
    best, best_scores = -1.0, None
    for _ in range(200):
        hidden = layers[0](x, edges).relu()
        with torch.no_grad():  # checking an epoch shares its first layer, so it costs little
            scores = layers[1](hidden, edges)
        if (accuracy := float((scores[check].argmax(1) == y[check]).float().mean())) >= best:
            best, best_scores = accuracy, scores
        optimizer.zero_grad()
        scores = layers[1](functional.dropout(hidden, 0.5), edges)
        functional.cross_entropy(scores[train], y[train]).backward()
        optimizer.step()
    return best_scores.softmax(1).numpy()


def logistic(data: Labelled, known: np.ndarray, seed: int = 0) -> np.ndarray:
    """On attributes alone, with the penalty chosen by cross-validation."""
    x = _features(data)
    x = normalize(x) if sparse.issparse(data.features) else x
    x = sparse.csr_matrix((x.data, x.indices, x.indptr), x.shape)
    model = LogisticRegressionCV(
        Cs=[0.01, 0.1, 1, 10, 100], cv=KFold(3, shuffle=True, random_state=seed), max_iter=300
    )
    model.fit(x[known], data.y[known])
    probabilities = np.zeros((len(data.y), data.y.max() + 1))
    probabilities[:, model.classes_] = model.predict_proba(x)
    return probabilities


def propagation(data: Labelled, known: np.ndarray, seed: int = 0) -> np.ndarray:
    y, mask = torch.as_tensor(np.maximum(data.y, 0)), torch.as_tensor(known)
    scores = LabelPropagation(num_layers=50, alpha=0.9)(y, _edges(data), mask).numpy() + 1e-30
    return scores / scores.sum(axis=1, keepdims=True)
