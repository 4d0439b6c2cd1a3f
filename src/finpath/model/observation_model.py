"""All observations of one animal that one algorithm uses, as likelihoods over the cells of the grid."""

from collections.abc import Callable, Sequence
from functools import lru_cache, reduce

import numpy as np

from finpath.config.algorithm import Algorithm
from finpath.config.model import Model
from finpath.errors import InputError, NotApplicableError
from finpath.files import format_iso_utc
from finpath.grid.detection_range import find_cells_in_range
from finpath.grid.grid import Grid
from finpath.model.acoustic import AcousticLikelihood
from finpath.model.depth import KNOT_COUNT, compute_bathymetry_knots, compute_depth_windows, create_empty_windows
from finpath.model.depth_autocorrelation import compute_effective_sample_fraction
from finpath.model.sparse_likelihood import UNINFORMATIVE_LIKELIHOOD, SparseLogLikelihood
from finpath.study.study import Site
from finpath.study.timeline import Timeline

UserLikelihood = Callable[[np.datetime64, Grid], np.ndarray | None]
"""A user's likelihood: given a step's time, a value for every cell of the grid, or None."""
_MAX_FIX_DISTANCE_SD = 5
_NO_ACOUSTIC_DATA = -1
_FIRST_STEP_PATTERN = -2
"""A step with a position or a user's likelihood has a pattern to itself: this index minus the step."""


def compute_fix_likelihood(grid: Grid, x: float, y: float, error_m: float) -> SparseLogLikelihood:
    """Average over each cell a circular normal at `x`, `y` (metres) with a standard deviation of `error_m`."""
    error_m = max(error_m, grid.cell_size / 8)
    cells, distances_m = find_cells_in_range(grid, x, y, _MAX_FIX_DISTANCE_SD * error_m)
    return SparseLogLikelihood(cells, np.log(np.exp(-0.5 * (distances_m / error_m) ** 2).mean(axis=1)), -np.inf)


def build_position_likelihoods(timeline: Timeline, grid: Grid) -> dict[int, SparseLogLikelihood]:
    """Return the likelihood of the release position and of each fix, by step. A step keeps its most precise one."""
    errors_m = timeline.fixes[:, -1]
    fixes = timeline.fixes[np.argsort(-errors_m, kind="stable")]
    likelihoods = {int(step): compute_fix_likelihood(grid, x, y, error_m) for step, x, y, error_m in fixes}
    if timeline.release_step is not None and timeline.release_xy is not None:
        release_cell = np.atleast_1d(grid.cells_at(*timeline.release_xy))
        likelihoods[timeline.release_step] = SparseLogLikelihood(release_cell, np.zeros(1), -np.inf)
    return likelihoods


class ObservationModel:
    """The published likelihood of each step: `get_likelihood(pattern_indices[step])` times the depth likelihood.

    Attributes:
        acoustics: The acoustic likelihood, or None if the algorithm uses no detections.
        depth_windows: The depth likelihood's terms, of weight 0 if the algorithm uses no depths.
        bathymetry_knots: From `compute_bathymetry_knots`.
        position_likelihoods: The release and the fixes that the algorithm uses, by step.
        pattern_indices: For each step, an index that is shared by steps with the same likelihood apart from depth.
    """

    def __init__(
        self, site: Site, timeline: Timeline, model: Model, algorithm: str, extra: Sequence[UserLikelihood] = ()
    ) -> None:
        algorithm = Algorithm(algorithm)
        self.site = site
        self.grid = site.grid
        self.timeline = timeline
        self._user_likelihoods = extra
        self.acoustics: AcousticLikelihood | None = None
        self._acoustic_patterns = np.full(len(timeline), _NO_ACOUSTIC_DATA)
        if algorithm.uses_detections:
            assert model.detection is not None
            self.acoustics = AcousticLikelihood(site, timeline, model.detection)
            self._acoustic_patterns = self.acoustics.pattern_indices

        self.depth_windows = create_empty_windows(len(timeline))
        self.bathymetry_knots = np.empty((KNOT_COUNT, 0), np.float32)
        if algorithm.uses_depths:
            if self.grid.seabed is None:
                raise NotApplicableError("no bathymetry")
            assert model.depth is not None
            self.depth_windows = compute_depth_windows(timeline.depth, model.depth, self.grid)
            self.bathymetry_knots = compute_bathymetry_knots(self.grid, model.depth)
            if algorithm.is_pf and model.movement:
                self.depth_windows.effective_sample_fraction[:] = compute_effective_sample_fraction(
                    self.depth_windows.weight > 0, timeline, model.movement, self.grid.cell_size
                )

        # DC maps depth alone.
        self._release_step = None if algorithm == Algorithm.DC else timeline.release_step
        self.position_likelihoods = {
            step: likelihood
            for step, likelihood in build_position_likelihoods(timeline, self.grid).items()
            if algorithm.is_pf or step == self._release_step
        }
        step_patterns = _FIRST_STEP_PATTERN - np.arange(len(timeline))
        self.pattern_indices = step_patterns if extra else self._acoustic_patterns.copy()
        for step in self.position_likelihoods:
            self.pattern_indices[step] = step_patterns[step]
        self.get_likelihood = lru_cache(maxsize=8 if extra else 256)(self._compute_likelihood)

    @property
    def has_user_likelihood(self) -> bool:
        """Whether the user supplied any likelihood."""
        return bool(self._user_likelihoods)

    def get_detecting_deployments(self, step: int) -> tuple[int, ...]:
        """Return the indices of the deployments that detected the animal at `step`."""
        return self.acoustics.get_detecting_deployments(self._acoustic_patterns[step]) if self.acoustics else ()

    def describe_step(self, step: int) -> str:
        """Name the observations at `step` and its time, for messages."""
        receivers = self.site.deployments["receiver"]
        parts = [f"the detection at receiver {receivers.iloc[index]}" for index in self.get_detecting_deployments(step)]
        if self.depth_windows.weight[step]:
            parts.append(f"the depth of {self.timeline.depth[step]:g} m")
        if step in self.position_likelihoods:
            parts.append("the release position" if step == self._release_step else "the fix")
        if self._user_likelihoods:
            parts.append("your own evidence")
        return (
            f"{' and '.join(parts) or 'the lack of detections'} at {format_iso_utc(self.timeline.clock.to_time(step))}"
        )

    def compute_user_likelihood(self, step: int) -> SparseLogLikelihood | None:
        """Multiply the user's likelihoods at `step`, or return None if there are none."""
        rasters = [function(self.timeline.clock.to_time(step), self.grid) for function in self._user_likelihoods]
        likelihoods = [
            self._convert_raster(np.asarray(raster, float), step) for raster in rasters if raster is not None
        ]
        return reduce(SparseLogLikelihood.multiply, likelihoods) if likelihoods else None

    def _compute_likelihood(self, pattern: int) -> SparseLogLikelihood:
        if pattern > _FIRST_STEP_PATTERN:
            return self.acoustics.compute_likelihood(pattern) if self.acoustics else UNINFORMATIVE_LIKELIHOOD
        step = _FIRST_STEP_PATTERN - pattern
        likelihood = self._compute_likelihood(self._acoustic_patterns[step])
        if step in self.position_likelihoods:
            # A detection in the same step may come after the animal swam off. If they conflict, the position holds.
            product = likelihood.multiply(self.position_likelihoods[step])
            likelihood = product if len(product.cells) else self.position_likelihoods[step]
        user_likelihood = self.compute_user_likelihood(step)
        return likelihood if user_likelihood is None else likelihood.multiply(user_likelihood)

    def _convert_raster(self, raster: np.ndarray, step: int) -> SparseLogLikelihood:
        water = self.grid.water
        if raster.shape != water.shape or not np.all(np.isfinite(raster[water]) & (raster[water] >= 0)):
            raise InputError(
                f"Your evidence for {format_iso_utc(self.timeline.clock.to_time(step))} must be an array of the "
                f"grid's shape, {water.shape}, finite and not negative in every water cell."
            )
        cells = np.flatnonzero(water & (raster > 0))
        return SparseLogLikelihood(cells, np.log(raster.ravel()[cells]), -np.inf)
