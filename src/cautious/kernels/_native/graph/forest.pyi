from ..._reference.graph.forest import forest_scores as forest_scores
