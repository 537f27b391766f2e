from .._reference.knn import NeighborClassifier as NeighborClassifier
