from ..._reference.graph.boosting import grow_tree as grow_tree
