from .._reference.divergence import js_divergence as js_divergence
from .._reference.divergence import merge_costs as merge_costs
