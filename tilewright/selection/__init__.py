"""Kernel selection: the cost model's ranking, the tuning store and explanations."""
