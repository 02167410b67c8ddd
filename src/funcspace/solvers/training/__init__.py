"""Gradient descent on finite networks. Only `steps` and `loop` need JAX."""
