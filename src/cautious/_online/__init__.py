"""The base of the stream models, with MaxI and the linear learners of Slonim et al."""
