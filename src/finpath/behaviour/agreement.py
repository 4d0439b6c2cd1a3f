"""Compare two labellings of the same days whose label values need not correspond."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment
lazy from sklearn.metrics import accuracy_score, precision_recall_fscore_support

_MISSING_LABEL = -1  # as in pandas.factorize


def match_labels(reference: np.ndarray, predicted: np.ndarray, label_count: int) -> np.ndarray:
    """Pair the labels of two clusterings one to one so that the most days agree (linear sum assignment).

    Args:
        reference: Labels from 0 to `label_count` − 1, shape (days,).
        predicted: Labels in the same range, shape (days,).
        label_count: The number of possible labels.

    Returns:
        The reference label paired with each predicted label, shape (label_count,).
    """
    pair_counts = np.bincount(reference * label_count + predicted, minlength=label_count * label_count)
    _, predicted_by_reference = linear_sum_assignment(pair_counts.reshape(label_count, label_count), maximize=True)
    return np.argsort(predicted_by_reference)


def score_labels(reference: ArrayLike, predicted: ArrayLike) -> pd.DataFrame:
    """Compute precision, recall and F1 (Equations 1 to 3 of Beale et al. 2026) after matching the labels.

    Args:
        reference: The true label of each day, shape (days,). Days with a missing label are ignored.
        predicted: The cluster of each day, shape (days,). A missing label counts as wrong.

    Returns:
        A row for each reference label, with cluster, days, precision, recall, f1, and the accuracy over all days.
        A score whose denominator is zero is 0.
    """
    reference_codes, reference_names = pd.factorize(pd.Series(reference), sort=True)
    predicted_codes, _ = pd.factorize(pd.Series(predicted))
    has_reference = reference_codes != _MISSING_LABEL
    reference_codes = reference_codes[has_reference]
    predicted_codes = predicted_codes[has_reference]

    is_predicted = predicted_codes != _MISSING_LABEL
    label_count = max(len(reference_names), predicted_codes.max() + 1)
    reference_by_predicted = match_labels(reference_codes[is_predicted], predicted_codes[is_predicted], label_count)
    matched_codes = np.where(is_predicted, reference_by_predicted[predicted_codes], _MISSING_LABEL)
    precision, recall, f1, _ = precision_recall_fscore_support(
        reference_codes, matched_codes, labels=np.arange(len(reference_names)), average=None, zero_division=0
    )
    return pd.DataFrame(
        {
            "cluster": reference_names,
            "days": np.bincount(reference_codes),
            "precision": precision,
            "recall": recall,
            "f1": f1,
            "accuracy": accuracy_score(reference_codes, matched_codes),
        }
    )
