from ..._reference.graph.propagation import spread as spread
from ..._reference.graph.propagation import summarize as summarize
