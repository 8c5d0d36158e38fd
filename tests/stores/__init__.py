"""Stores that the released code wrote, and the jobs that must go on from them.

A store holds the fingerprint of its very query, and has read part of its very input. So no case
may change: add a new one. Only the public API is used here, as that is all that users have.
"""
