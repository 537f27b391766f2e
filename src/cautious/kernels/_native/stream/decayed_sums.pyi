from ..._reference.stream.decayed_sums import decayed_sums as decayed_sums
