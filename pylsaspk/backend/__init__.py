"""The back end: a fitted method, the normalization of its scores, and the enrolled models."""
