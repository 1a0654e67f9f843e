"""Whether two questions ask the same. `comparer.py` is the way in."""
