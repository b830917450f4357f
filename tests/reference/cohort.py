import numpy as np


def normalize_score(score, model_against_cohort, test_against_cohort, norm, top):
    def standardize_score(cohort_scores):
        top_scores = sorted(cohort_scores, reverse=True)[:top]
        return (score - np.mean(top_scores)) / np.std(top_scores)

    z, t = standardize_score(model_against_cohort), standardize_score(test_against_cohort)
    return {"z": z, "t": t}.get(norm, (z + t) / 2)
