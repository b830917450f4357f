"""The experiments of the two papers that the library implements, on any data."""
