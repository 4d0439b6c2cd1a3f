"""The positions of the hidden Markov model: a site on a pyramid of meshes."""

from datetime import timedelta
from functools import cached_property
from typing import NamedTuple

import numpy as np

from finpath.algorithms.hmm import resolution
from finpath.algorithms.hmm.receiver_geometry import ReceiverGeometry, build_receiver_geometry
from finpath.algorithms.hmm.simd import LANES
from finpath.config.algorithm import Algorithm
from finpath.config.model import Depth, Model
from finpath.grid.limits import compute_max_step_cells, validate_max_step_cells
from finpath.grid.pyramid import Pyramid
from finpath.model.depth import compute_bathymetry_knots
from finpath.model.movement import MOVEMENT_COVARIATES, ActivityCentre, get_states
from finpath.model.parameters import MAX_STEP_FACTOR
from finpath.study.study import Site

_OFF_GRID_LAYERS = 8 * 2.0 ** np.arange(8)
"""The thickness of each layer of sea beyond an open boundary, in the finest nodes that animals move on."""
_NODE_THRESHOLDS = (14.0, 26.0, 44.0, 120.0, 1e19)
_CELL_THRESHOLDS = (30.0, 60.0, 200.0, 1e19)


class Transition(NamedTuple):
    """A type of solver step."""

    level: int
    time_step_count: int
    active_fraction: float
    """The fraction of its time steps that are not resting."""
    may_be_lost: bool


class Pruning(NamedTuple):
    """How far messages are pruned."""

    thresholds: np.ndarray
    """Tiles this far (log₂) below a member's best are dropped. A block that fails its check takes the next one."""
    tolerance: float
    """The fraction of the posterior that may be lost within a block."""


class StateSpace:
    """A site's meshes, with the geometry that does not depend on the members.

    Attributes:
        pyramid: The meshes.
        states: The hidden behavioural states.
        movement_level: The finest level that animals move on. A level below it serves only for detections.
        max_move_nodes: The longest move at each level, in that level's nodes.
        mobility_m: The longest step of the animal.
        detection_range_m: `detection.range`, or 0 if detections are not used.
        transitions: The index of each type of solver step that schedules have used so far.
    """

    def __init__(
        self,
        site: Site,
        model: Model,
        time_step: timedelta,
        mean_receiver_count: float | None,
        doubling_count: int = 0,
        extra_move_nodes: float = 0,
    ) -> None:
        """Build the meshes.

        Args:
            site: The grid and deployments.
            model: The config blocks. No fitted value is used, apart from `ensemble.reach`.
            time_step: The length of a time step.
            mean_receiver_count: See `choose_node_sizes`. With None, nodes are cells and the lanes hold one member.
            doubling_count: The number of coarser levels.
            extra_move_nodes: Added to the longest move, for a record that needs the very limit of `mobility`.
        """
        assert model.movement is not None
        grid = site.grid
        self.site = site
        self.time_step = time_step
        self.movement = model.movement
        self.states = get_states(model)
        self.detection_range_m = model.detection.range if model.detection else 0.0
        self.mobility_m = model.movement.mobility * (model.ensemble.reach if model.ensemble else 1)
        self.mean_receiver_count = mean_receiver_count or 1.0
        self.receiver_positions = site.deployments[["x", "y"]].to_numpy(float)
        self.deployment_times = site.deployments[["start", "end"]].to_numpy("datetime64[ns]")
        self.transitions: dict[Transition, int] = {}
        self._covariates: dict[ActivityCentre, np.ndarray] = {}
        if mean_receiver_count is None:
            self.movement_level = 0
            self.max_move_nodes = [compute_max_step_cells(self.mobility_m, grid.cell_size)]
            validate_max_step_cells(self.max_move_nodes[0])
            self.pyramid = Pyramid(grid, [1], self.max_move_nodes, nodes_per_tile=LANES)
            return

        step_factor = MAX_STEP_FACTOR if model.ensemble else 1
        sizes = resolution.choose_node_sizes(
            grid, self.detection_range_m, self.mobility_m, mean_receiver_count, step_factor
        )
        self.movement_level = int(sizes.detection < sizes.movement)
        node_size_m = sizes.movement * grid.cell_size
        kernel_radius_m = resolution.MAX_NODES_PER_MOVE * node_size_m
        # A move between nodes must keep up with a step from the far side of one to the near side of another.
        max_move_m = self.mobility_m + ((sizes.movement - 1) / 2 + extra_move_nodes * sizes.movement) * grid.cell_size
        max_move_m = max(max_move_m, min(step_factor * self.mobility_m, kernel_radius_m))
        self.max_move_nodes = [1.5] * self.movement_level + [compute_max_step_cells(max_move_m, node_size_m)]
        for level, time_step_count in list(resolution.RESOLUTION_BY_GAP.values())[1 : doubling_count + 1]:
            scaled_move_m = min(time_step_count * max_move_m / 2**level, kernel_radius_m)
            self.max_move_nodes.append(compute_max_step_cells(scaled_move_m, node_size_m))
        factors = [sizes.detection] * self.movement_level
        factors += [sizes.movement * 2**level for level in range(doubling_count + 1)]
        off_grid_layers = tuple(_OFF_GRID_LAYERS * sizes.movement) if model.ensemble else ()
        self.pyramid = Pyramid(grid, factors, self.max_move_nodes, off_grid_layers)

    @property
    def has_member_lanes(self) -> bool:
        """Whether a tile is one node of LANES members. If not, it is LANES cells of one member."""
        return self.pyramid.nodes_per_tile == 1

    @cached_property
    def receiver_geometry(self) -> ReceiverGeometry:
        """The nodes within range of each deployment."""
        positions = self.receiver_positions if self.detection_range_m else self.receiver_positions[:0]
        return build_receiver_geometry(self.pyramid, positions, self.detection_range_m, self.movement_level)

    @cached_property
    def seabed_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean (m) and variance (m²) of each node's seabed. Off the grid, they are those of all the water."""
        knots = compute_bathymetry_knots(self.site.grid, Depth()).astype(float)
        top = knots[:-1]
        bottom = knots[1:]
        is_water = self.site.grid.water.ravel()

        def average_by_node(values: np.ndarray) -> np.ndarray:
            return np.where(
                self.pyramid.is_off_grid, values[is_water].mean(), self.pyramid.node_to_cell_matrix @ values
            )

        mean = average_by_node((top + bottom).mean(axis=0) / 2)
        mean_square = average_by_node((top**2 + top * bottom + bottom**2).mean(axis=0) / 3)
        return mean, np.maximum(mean_square - mean**2, 0)

    def register_transition(self, transition: Transition) -> int:
        """Return the index of `transition`, adding it if it is new."""
        return self.transitions.setdefault(transition, len(self.transitions))

    def get_covariates(self, centre: ActivityCentre) -> np.ndarray:
        """Return the movement covariates of an animal, as float32 of shape (nodes, covariates)."""
        if centre not in self._covariates:
            values = [item.compute_values(self.pyramid, centre, self.movement) for item in MOVEMENT_COVARIATES.values()]
            self._covariates[centre] = np.array(values, np.float32).T.copy()
        return self._covariates[centre]

    def get_node_sizes(self, levels: np.ndarray) -> np.ndarray:
        """Return the side of a node, in cells, at each of `levels`."""
        return self.pyramid.factor[self.pyramid.level_starts[levels]]

    def choose_pruning(self, algorithm: Algorithm) -> Pruning:
        """Choose the pruning thresholds for `algorithm`."""
        if not self.has_member_lanes:
            return Pruning(np.array(_CELL_THRESHOLDS), 1e-4)
        # Receivers that detect together can contradict each other, which revives improbable tiles. So can depths.
        margin = min(6 * (self.mean_receiver_count - 1), 18)
        if algorithm.uses_depths:
            margin += 4 if algorithm.uses_detections else 8
        return Pruning(np.add(_NODE_THRESHOLDS, margin), 3e-3)
