"""What writes kernels: the generated loops of operators."""
