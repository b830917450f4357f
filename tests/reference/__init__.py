"""Slow, readable twins of the fast paths. They share no code with the package."""
