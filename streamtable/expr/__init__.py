"""Expression trees, their types, and the Python code that computes them."""
