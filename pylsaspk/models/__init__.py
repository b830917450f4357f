"""Enrollment, the public `Models` class, linking, and model files."""
