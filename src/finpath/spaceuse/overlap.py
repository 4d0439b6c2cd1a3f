"""Spatial overlap between animals and between groups, regardless of time.

The measure is Bhattacharyya's affinity, Σ √(p q): 0 for disjoint distributions and 1 for identical ones.
"""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from finpath.spaceuse.area_used import compute_use_by_draw
from finpath.spaceuse.groups import Group, iter_comparable_pairs
from finpath.spaceuse.intervals import compute_interval
from finpath.spaceuse.tables import get_columns

_MAX_OMITTED_MASS = 1e-6
"""To make a map sparse, cells that together hold less than this fraction of it are set to zero."""


def compute_overlaps(
    animal_names: Sequence[str],
    uds: Iterable[np.ndarray],
    draws: Iterable[np.ndarray],
    groups: Sequence[Group],
    group_weights: np.ndarray,
) -> pd.DataFrame:
    """Compute the overlap of each pair of animals, then of each pair of groups with the same grouping.

    Args:
        animal_names: The animals' names.
        uds: Each animal's utilization distribution, shape `grid.shape`.
        draws: Each animal's drawn cells, shape (draws, steps). The array is empty for an animal without draws.
        groups: The groups.
        group_weights: Each animal's weight in each group's mean, shape (groups, animals).

    Returns:
        The rows of overlap.csv. `overlap` compares the UDs, so position uncertainty counts as overlap. `used_overlap`
        compares the cells used, draw by draw, and is NaN without draws.
    """
    animal_count = len(animal_names)
    if animal_count < 2:
        return pd.DataFrame(columns=get_columns("overlap"))
    # The distributions to compare are those of the animals, followed by those of the groups.
    mixing_matrix = sparse.csr_array(np.vstack([np.eye(animal_count), group_weights]), dtype="f4")
    labels = pd.DataFrame(
        [("animals", "", name) for name in animal_names] + [("groups", group.grouping, group.name) for group in groups],
        columns=["kind", "grouping", "name"],
    )
    animal_pairs = list(zip(*np.triu_indices(animal_count, 1), strict=True))
    group_pairs = [(animal_count + first, animal_count + second) for first, second in iter_comparable_pairs(groups)]
    first_indices, second_indices = np.array(animal_pairs + group_pairs).T

    def compute_affinities(use: sparse.csr_array) -> np.ndarray:
        """Return the affinity of each pair, from the animals' `use` of shape (animals, cells)."""
        roots = (mixing_matrix @ use).sqrt()
        products = (roots @ roots.T).toarray().astype(float)
        norms = np.sqrt(np.outer(products.diagonal(), products.diagonal()))
        affinities = np.divide(products, norms, out=np.full_like(norms, np.nan), where=norms > 0)
        return affinities[first_indices, second_indices].clip(0, 1)

    sparse_uds = sparse.vstack([_sparsify_map(ud) for ud in uds], format="csr")
    table = labels.iloc[first_indices].reset_index(drop=True)
    table = table.assign(other=labels["name"].to_numpy()[second_indices], overlap=compute_affinities(sparse_uds))

    cell_count = sparse_uds.shape[1]
    uses = [compute_use_by_draw(animal_draws, cell_count) for animal_draws in draws]
    draw_count = min((use.shape[0] for use in uses if use.shape[0]), default=0)
    if draw_count:
        uses = [use if use.shape[0] else sparse.csr_array((draw_count, cell_count), dtype="f4") for use in uses]
        affinities = np.column_stack(
            [compute_affinities(sparse.vstack([use[[draw]] for use in uses])) for draw in range(draw_count)]
        )
        lower, upper = compute_interval(affinities)
        table = table.assign(
            used_overlap=affinities.mean(axis=1), used_lower=lower.clip(0), used_upper=upper.clip(max=1)
        )
    return table.reindex(columns=get_columns("overlap"))


def _sparsify_map(ud: np.ndarray) -> sparse.csr_array:
    """Convert a map to one sparse float32 row, without its negligible cells."""
    return sparse.csr_array(np.where(ud > _MAX_OMITTED_MASS / ud.size, ud, 0).reshape(1, -1), dtype="f4")
