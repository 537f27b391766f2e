"""One new node at a time, without a pass over the graph.

A pass over the whole graph records all that its nodes send each other. A new node then goes through
the same stack with its nearest neighbours, while the nodes beyond them repeat what they sent.
"""
