"""Batched numerics that the methods share."""
