from ..._reference.graph.propagation import propagate as propagate
from ..._reference.graph.propagation import summarize as summarize
