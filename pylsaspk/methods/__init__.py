"""Ways to tell speakers apart, one a file, behind the interface in `base`."""
