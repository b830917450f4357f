"""From scores to thresholds, likelihood ratios, decisions and clusters, for any method."""
