"""Error control for any classifier: from held-out predictions to thresholds for abstaining.

An error target holds only if the calibration samples are drawn like the rows that it is used on.
So a model only produces probabilities and calibration samples, and one `RiskController` turns
those into thresholds. This package knows no model.
"""

# Where to look:
#   _controller    RiskController, and the checks on its input
#   _rules         every kind of target, combined into one set of thresholds
#   _bounds        the rules that have a proof
#   _heuristics    the rules and constants that have only measurements behind them
#   _out_of_scope  how much of the traffic belongs to no class
#   _ranks         two-sample tests on the OOD scores of the traffic
#   _shift         importance weights for covariate shift
#   _monitor       calibration samples and thresholds over a stream
#   _disagreement  bounds on the labels that differ from a teacher's
#   _queries       which rows to label next

from ._controller import RiskController

__all__ = ["RiskController"]
