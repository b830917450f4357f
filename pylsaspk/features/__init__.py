"""What methods compare: n-gram counts of texts and cepstra of recordings."""
