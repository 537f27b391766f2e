"""The attributes and neighbours behind one prediction, in words."""
