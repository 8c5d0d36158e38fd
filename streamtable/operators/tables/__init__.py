"""The operators of updating tables, and what runs them together, step by step."""
