"""The package version. It is a literal because importing `importlib.metadata` is slow."""

__version__ = "0.3.0"
