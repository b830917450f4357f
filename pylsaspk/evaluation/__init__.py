"""Detection metrics, evaluation reports, score fusion and plots."""
