from ..._reference.graph.spreading import spread as spread
from ..._reference.graph.spreading import summarize as summarize
