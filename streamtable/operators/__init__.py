"""Operators: synchronous state machines around generated kernels, with no I/O and no clock."""
