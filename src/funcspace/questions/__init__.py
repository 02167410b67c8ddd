"""The public calls: each checks its input, chooses a solver and wraps the answer."""
