"""Quality measures of utterances, and the checks on them that hold for every method."""
