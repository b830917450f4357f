"""The report on one questioned text: its content, how it is computed, and its HTML page."""
