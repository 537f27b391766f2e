"""Baselines for node classification. Each returns every node's class probabilities."""

from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from sklearn.linear_model import LogisticRegressionCV
from sklearn.model_selection import KFold
from sklearn.preprocessing import StandardScaler, normalize
from torch.nn import functional
from torch_geometric.nn import GCNConv, LabelPropagation
from torch_geometric.utils import to_undirected

from .graphs import Labelled, Split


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
    edges = _edges(data)
    y = torch.as_tensor(data.y)
    known = np.random.default_rng(seed).permutation(known)
    validation, train = np.split(known, [len(known) // 5])
    layers = torch.nn.ModuleList(
        [GCNConv(x.shape[1], 64, cached=True), GCNConv(64, int(y.max()) + 1, cached=True)]
    )
    optimizer = torch.optim.Adam(layers.parameters(), lr=0.01, weight_decay=5e-4)
    best = -1.0
    best_scores = None
    for _ in range(200):
        hidden = layers[0](x, edges).relu()
        with torch.no_grad():  # validating an epoch shares its first layer, so it costs little
            scores = layers[1](hidden, edges)
        accuracy = float((scores[validation].argmax(1) == y[validation]).float().mean())
        if accuracy >= best:
            best = accuracy
            best_scores = scores
        optimizer.zero_grad()
        scores = layers[1](functional.dropout(hidden, 0.5), edges)
        functional.cross_entropy(scores[train], y[train]).backward()
        optimizer.step()
    return best_scores.softmax(1).numpy()


class Shape(NamedTuple):
    layers: int
    width: int
    dropout: float


#: From shallow and much regularized to deep, as the best settings of Luo et al. 2024 range.
SAGE_GRID = Shape(2, 128, 0.7), Shape(4, 64, 0.2), Shape(10, 32, 0.1)
_SAGE_EPOCHS = 500
_VALIDATE_EVERY = 5
_PATIENCE = 100


class _Product(torch.autograd.Function):
    """A fixed sparse matrix times a dense one. Torch's own would transpose at every step."""

    @staticmethod
    def forward(context: Any, pair: tuple[torch.Tensor, ...], x: torch.Tensor) -> torch.Tensor:
        context.transpose = pair[1]
        return pair[0] @ x

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[None, torch.Tensor]:
        return None, context.transpose @ gradient


def _with_transpose(matrix: sparse.csr_array) -> tuple[torch.Tensor, ...]:
    both = (sparse.csr_array(part, dtype=np.float32) for part in (matrix, matrix.T))
    return tuple(torch.sparse_csr_tensor(m.indptr, m.indices, m.data, m.shape) for m in both)


class _Sage(torch.nn.Module):
    """A linear layer, then mean aggregation with residuals, batch normalization and dropout."""

    def __init__(self, data: Labelled, shape: Shape) -> None:
        super().__init__()
        ends = _edges(data).numpy()
        n = len(data.y)
        width = shape.width
        links = sparse.csr_array((np.ones(ends.shape[1]), tuple(ends)), shape=(n, n))
        self.mean, self.x = map(_with_transpose, (normalize(links, "l1"), _features(data)))
        self.first = torch.nn.Linear(self.x[0].shape[1], width)
        layers = range(shape.layers)
        self.mixes = torch.nn.ModuleList(torch.nn.Linear(2 * width, width) for _ in layers)
        self.norms = torch.nn.ModuleList(torch.nn.BatchNorm1d(width) for _ in layers)
        self.dropout = torch.nn.Dropout(shape.dropout)
        self.last = torch.nn.Linear(width, int(data.y.max()) + 1)

    def forward(self) -> torch.Tensor:
        x = _Product.apply(self.x, self.first.weight.T.contiguous()) + self.first.bias
        for mix, norm in zip(self.mixes, self.norms, strict=True):
            x = x + self.dropout(norm(mix(torch.cat([x, _Product.apply(self.mean, x)], 1))).relu())
        return self.last(x)


def sage(data: Labelled, split: Split, shape: Shape, seed: int = 0) -> np.ndarray:
    """GraphSAGE, at the epoch that scores best on the validation labels.

    References
    ----------
    Luo, Shi and Wu, "Classic GNNs are Strong Baselines", 2024.
    """
    torch.manual_seed(seed)
    torch.set_flush_denormal(True)
    network = _Sage(data, shape)
    y = torch.as_tensor(data.y[split.train])
    optimizer = torch.optim.Adam(network.parameters(), lr=0.01)
    best = -1.0
    best_epoch = 0
    best_probabilities = None
    for epoch in range(1, _SAGE_EPOCHS + 1):
        optimizer.zero_grad()
        functional.cross_entropy(network.train()()[split.train], y).backward()
        optimizer.step()
        if epoch % _VALIDATE_EVERY == 0:
            with torch.no_grad():
                probabilities = network.eval()().softmax(1).numpy()
            score = data.score(probabilities, split.validation)
            if score > best:
                best = score
                best_epoch = epoch
                best_probabilities = probabilities
            if epoch - best_epoch >= _PATIENCE:
                break
    return best_probabilities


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
    y = torch.as_tensor(np.maximum(data.y, 0))
    mask = torch.as_tensor(known)
    scores = LabelPropagation(num_layers=50, alpha=0.9)(y, _edges(data), mask).numpy() + 1e-30
    return scores / scores.sum(axis=1, keepdims=True)
