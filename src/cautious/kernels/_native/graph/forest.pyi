from ..._reference.graph.forest import forest_contributions as forest_contributions
from ..._reference.graph.forest import forest_scores as forest_scores
