from ..._reference.graph.collective import commit_top_k as commit_top_k
from ..._reference.graph.collective import gibbs as gibbs
from ..._reference.graph.collective import icc as icc
