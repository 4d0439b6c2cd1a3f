"""Z-score standardisation and principal component analysis (PCA), fitted with scikit-learn."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
lazy from sklearn.decomposition import PCA
lazy from sklearn.preprocessing import StandardScaler


@dataclass(frozen=True)
class PrincipalComponents:
    """A PCA of standardised columns."""

    mean: np.ndarray
    """Shape (columns,)."""
    sd: np.ndarray
    """Shape (columns,). It is 0 for a constant column."""
    eigenvalues: np.ndarray
    """All eigenvalues of the correlation matrix, in descending order."""
    eigenvectors: np.ndarray
    """Shape (retained components, columns). Each has unit length and a positive sum."""

    @property
    def loadings(self) -> np.ndarray:
        """The correlation of each retained component with each column."""
        return self.eigenvectors * np.sqrt(self.eigenvalues[: len(self.eigenvectors), None])


def fit_scaler(values: np.ndarray, ddof: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and the SD, with divisor rows − `ddof`, of each column. The SD of a constant column is 0."""
    scaler = StandardScaler().fit(values)
    sd = np.sqrt(scaler.var_.clip(min=0) * (len(values) / (len(values) - ddof)))
    return scaler.mean_, zero_negligible_sd(scaler.mean_, sd)


def zero_negligible_sd(mean: np.ndarray, sd: np.ndarray) -> np.ndarray:
    """Return `sd` with 0 for the columns that vary by rounding error alone."""
    return np.where(sd > 1e-12 * np.abs(mean) + 1e-24, sd, 0)


def standardise_columns(values: np.ndarray, mean: np.ndarray, sd: np.ndarray) -> np.ndarray:
    """Compute z = (value − mean) / SD by column (Beale et al. 2026, section 2.3). A constant column becomes zeros."""
    return (values - mean) / np.where(sd > 0, sd, np.inf)


def fit_pca(
    values: np.ndarray, variance_fraction: float, components: int | Literal["kaiser"] | None
) -> PrincipalComponents:
    """Fit a PCA of the correlations among the columns of `values` (Beale et al. 2026, section 2.2.2).

    Args:
        values: Shape (days, columns).
        variance_fraction: If `components` is None, retain the fewest components that explain this much variance.
        components: The number of components to retain, or `kaiser` for those with an eigenvalue of at least 1.

    Returns:
        The fit. Components with no variance are never retained.
    """
    mean, sd = fit_scaler(values, ddof=0)
    pca = _fit_full_pca(standardise_columns(values, mean, sd))
    eigenvalues = pca.singular_values_[: len(values) - 1] ** 2 / len(values)
    if components == "kaiser":
        component_count = int((eigenvalues >= 1).sum())
    elif components is None:
        component_count = int((eigenvalues.cumsum() < variance_fraction * eigenvalues.sum()).sum()) + 1
    else:
        component_count = components
    rank = int((eigenvalues > 1e-10).sum())
    eigenvectors = pca.components_[: min(component_count, rank)]
    signs = np.where(eigenvectors.sum(axis=1, keepdims=True) < 0, -1, 1)
    return PrincipalComponents(mean, sd, eigenvalues, eigenvectors * signs)


def rotate_to_principal_axes(points: np.ndarray) -> np.ndarray:
    """Return the scores of `points` on all their principal components, shape (points, min(points, features))."""
    return _fit_full_pca(points).transform(points)


def _fit_full_pca(values: np.ndarray) -> PCA:
    # Constant data make the explained variance ratio 0 / 0. It is not used.
    with np.errstate(invalid="ignore"):
        return PCA(svd_solver="full").fit(values)
