"""Synthetic speakers, for trying the library without a corpus."""
