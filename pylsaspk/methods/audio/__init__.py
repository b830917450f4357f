"""Methods for recordings and feature matrices."""
