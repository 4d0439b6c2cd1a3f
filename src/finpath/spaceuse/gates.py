"""Identification of gates: receiver arrays that lie in order along a route, and that animals pass in sequence.

A station that belongs to no array is treated as an array of its own.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from finpath.config.settings import Config
from finpath.errors import InputError, NotApplicableError
from finpath.grid.routes import Router
from finpath.spaceuse.channels import find_parallel_arrays
from finpath.spaceuse.position_summary import find_nearest_cells
from finpath.study.animal import Animal
from finpath.study.study import Site

_MIN_ANIMALS = 5
_MIN_ONE_WAY_FRACTION = 0.75
"""The fraction of the detected animals that must pass the gates in order and end at the furthest that they reached."""
_MAX_DETOUR_FRACTION = 0.1
"""An array is on the route if passing it lengthens the route by less than this fraction, or two detection ranges."""
_ORDER_TOLERANCE = pd.Timedelta("10min")
"""Gates with overlapping detection ranges may detect an animal in either order within this time."""


class Route(NamedTuple):
    """The gates of a study, in order.

    Attributes:
        gate_names: The name of each gate.
        gate_indices: Each deployment's index into `gate_names`, or −1 if it is in no gate.
        gate_km: Each gate's distance through water from the start: the furthest release, or else the first gate.
        deployment_km: The same distance for each deployment's array, which differs between parallel channels.
        release_km: The distance along the route of each animal's release, where it is known.
        off_route_arrays: The arrays that detected animals but are in no gate.
    """

    gate_names: list[str]
    gate_indices: np.ndarray
    gate_km: np.ndarray
    deployment_km: np.ndarray
    release_km: dict[str, float]
    off_route_arrays: list[str]


class _GateLayout(NamedTuple):
    """The gates' names and deployment masks, and every cell's distance through water from each end of the route."""

    names: list[str]
    deployment_masks: list[np.ndarray]
    from_start_m: np.ndarray
    to_end_m: np.ndarray


def get_array_names(deployments: pd.DataFrame) -> pd.Series:
    """Return each deployment's array, or its station if it belongs to no array."""
    stations = deployments["station"].astype("str")
    return deployments["array"].astype("str").fillna(stations) if "array" in deployments else stations


def summarize_by_deployment(animal: Animal) -> pd.DataFrame:
    """Reduce an animal's detections to what passage needs: animal, deployment, first, last and detections."""
    summary = animal.detections.groupby("deployment")["time"].agg(first="min", last="max", detections="size")
    return summary.reset_index().assign(animal=animal.name)


def find_route(
    site: Site, detections: pd.DataFrame, release_positions: dict[str, tuple[float, float]], config: Config
) -> Route:
    """Build the route from `config.space_use.gates`, or infer it from the detections if that is None.

    Args:
        site: The grid and the deployments.
        detections: The results of `summarize_by_deployment` for all animals.
        release_positions: The (x, y) of each animal's release, where it is known.
        config: The study's config.

    Returns:
        The route.

    Raises:
        NotApplicableError: If the study has no gates. The message gives the reason.
        InputError: If `space_use.gates` is invalid.
    """
    grid = site.grid
    configured_gates = config.space_use.gates
    if configured_gates is not None and not configured_gates:
        raise NotApplicableError("space_use.gates is empty")
    array_names = get_array_names(site.deployments)
    deployment_indices = detections["deployment"].to_numpy(int)
    detections = detections.assign(array=array_names.to_numpy(object)[deployment_indices])
    if not configured_gates and (detections.groupby("animal")["array"].nunique() > 1).sum() < _MIN_ANIMALS:
        raise NotApplicableError(f"fewer than {_MIN_ANIMALS} animals were heard at two or more arrays")
    receiver_cells = find_nearest_cells(grid, grid.water, site.deployments["x"], site.deployments["y"])
    release_cells = {name: int(grid.cells_at(*xy)) for name, xy in release_positions.items()}

    if configured_gates:
        layout = _build_configured_layout(configured_gates, site, receiver_cells, list(release_cells.values()))
    else:
        range_m = config.detection.range if config.detection else grid.cell_size
        layout = _infer_layout(detections, site, receiver_cells, list(release_cells.values()), range_m)
    gate_indices = np.select(layout.deployment_masks, np.arange(len(layout.names)), -1)
    if not configured_gates:
        _validate_one_way(detections.assign(gate=gate_indices[deployment_indices]))

    gate_m = np.array([layout.from_start_m[receiver_cells[mask]].min() for mask in layout.deployment_masks])
    route_length_m = layout.from_start_m[layout.to_end_m == 0].min()
    release_km = {
        name: _locate_release_m(layout.from_start_m[cell], layout.to_end_m[cell], route_length_m) / 1000
        for name, cell in release_cells.items()
        if np.isfinite(layout.to_end_m[cell])
    }
    receiver_distances_m = pd.Series(layout.from_start_m[receiver_cells])
    deployment_m = receiver_distances_m.groupby([gate_indices, array_names.to_numpy(object)]).transform("min")
    off_route_arrays = sorted(set(detections["array"]) - set(array_names[gate_indices >= 0]))
    return Route(
        layout.names, gate_indices, gate_m / 1000, deployment_m.to_numpy() / 1000, release_km, off_route_arrays
    )


def _locate_release_m(from_start_m: float, to_end_m: float, route_length_m: float) -> float:
    """Return a release's distance along the route, from its distances through water to the route's two ends."""
    is_beyond_end = from_start_m - route_length_m > (1 - _MAX_DETOUR_FRACTION) * to_end_m
    if is_beyond_end:
        return from_start_m
    # Measured back from the end, so that a release on a tributary counts from where its path joins the route.
    return max(min(route_length_m - to_end_m, from_start_m), 0)


def _build_configured_layout(
    gates: Sequence[str | Sequence[str]], site: Site, receiver_cells: np.ndarray, release_cells: list[int]
) -> _GateLayout:
    members_by_gate = [[gate] if isinstance(gate, str) else gate for gate in gates]
    masks = [_select_deployments(members, site.deployments) for members in members_by_gate]
    is_repeated = np.sum(masks, axis=0) > 1
    if is_repeated.any():
        station = site.deployments["station"][is_repeated].iloc[0]
        raise InputError(f"space_use.gates puts station {station} in two gates. Name each array or station once.")
    to_end_m = site.grid.compute_distances_m(receiver_cells[masks[-1]]).ravel()
    furthest_release = _find_furthest_cell(release_cells, to_end_m)
    start_cells = receiver_cells[masks[0]] if furthest_release is None else [furthest_release]
    from_start_m = site.grid.compute_distances_m(start_cells).ravel()
    return _GateLayout([" + ".join(members) for members in members_by_gate], masks, from_start_m, to_end_m)


def _infer_layout(
    detections: pd.DataFrame, site: Site, receiver_cells: np.ndarray, release_cells: list[int], range_m: float
) -> _GateLayout:
    """Find the route's end from the most common release, then measure the route from the furthest release."""
    grid = site.grid
    array_names = get_array_names(site.deployments)
    if release_cells:
        start_cells = pd.Series(release_cells).mode()[:1].tolist()
    else:
        start_cells = receiver_cells[array_names == _find_first_array(detections)]

    # The end is the array with the greatest product of distance and number of animals detected.
    receiver_distances_m = pd.Series(grid.compute_distances_m(start_cells).ravel()[receiver_cells])
    array_distances_m = receiver_distances_m.groupby(array_names.to_numpy(object)).min()
    animal_counts = detections.groupby("array")["animal"].nunique()
    end_array = (array_distances_m.replace(np.inf, 0) * animal_counts).idxmax()
    to_end_m = grid.compute_distances_m(receiver_cells[array_names == end_array]).ravel()
    if (furthest_release := _find_furthest_cell(release_cells, to_end_m)) is not None:
        start_cells = [furthest_release]
    from_start_m = grid.compute_distances_m(start_cells).ravel()

    receivers = site.deployments[["x", "y"]].assign(
        array=array_names,
        cell=receiver_cells,
        from_start_m=from_start_m[receiver_cells],
        to_end_m=to_end_m[receiver_cells],
    )
    # Stations with overlapping ranges are not independent gates. Arrays that the user named are not merged so.
    merge_distance_m = 0 if "array" in site.deployments else range_m
    gates = _group_arrays_into_gates(receivers, str(end_array), range_m, merge_distance_m, Router(grid))

    distances_m = receivers.groupby("array")["from_start_m"].min().sort_values(kind="stable")
    cells_by_array = {
        str(name): receiver_cells[array_names == name]
        for name in distances_m.index
        if name != end_array and np.isfinite(distances_m[name]) and name in animal_counts
    }
    end_cells = receiver_cells[array_names == end_array]
    for parallel_arrays in find_parallel_arrays(grid, cells_by_array, np.asarray(start_cells), end_cells, range_m):
        gates = _merge_gates(gates, parallel_arrays)
    if len(gates) < 2:
        raise NotApplicableError("the arrays do not lie in order along the water")
    masks = [array_names.isin(members).to_numpy() for members in gates]
    return _GateLayout([" + ".join(members) for members in gates], masks, from_start_m, to_end_m)


def _merge_gates(gates: list[list[str]], arrays: set[str]) -> list[list[str]]:
    """Replace the gates that have any of `arrays` by one that has them all, at the index of the first."""
    indices = [index for index, members in enumerate(gates) if arrays.intersection(members)]
    if not indices:
        return gates
    merged = sorted(arrays.union(*(gates[index] for index in indices)))
    later_gates = [members for members in gates[indices[0] :] if arrays.isdisjoint(members)]
    return [*gates[: indices[0]], merged, *later_gates]


def _select_deployments(names: Sequence[str], deployments: pd.DataFrame) -> np.ndarray:
    """Return a mask of the deployments in the named arrays or stations. A name that is both means the array."""
    array_names = get_array_names(deployments)
    stations = deployments["station"]
    if unknown_names := [name for name in names if name not in {*array_names, *stations}]:
        examples = ", ".join(sorted(set(array_names))[:20])
        raise InputError(
            f"space_use.gates names {', '.join(unknown_names)}, which is no array or station. "
            f"Valid names include {examples}."
        )
    return (array_names.isin(names) | stations.isin(set(names) - set(array_names))).to_numpy()


def _find_furthest_cell(cells: list[int], distances_m: np.ndarray) -> int | None:
    """Return the one of `cells` with the greatest finite distance, the last in a tie, or None if there is none."""
    reachable_cells = [cell for cell in cells if np.isfinite(distances_m[cell])]
    return max(reversed(reachable_cells), key=lambda cell: distances_m[cell], default=None)


def _find_first_array(detections: pd.DataFrame) -> str:
    """Return the array that most consistently detected animals before any other array did."""
    arrivals = detections.groupby(["animal", "array"], as_index=False)["first"].min()
    arrivals = arrivals[arrivals.duplicated("animal", keep=False)]
    is_earliest = arrivals["first"] == arrivals.groupby("animal")["first"].transform("min")
    counts = is_earliest.groupby(arrivals["array"]).agg(["sum", "size"])
    return str((counts["sum"] / (counts["size"] + 1)).idxmax())


def _group_arrays_into_gates(
    receivers: pd.DataFrame, end_array: str, range_m: float, merge_distance_m: float, router: Router
) -> list[list[str]]:
    """Order the arrays from the start to `end_array` and beyond it, merging those that lie side by side into one gate.

    Args:
        receivers: Columns x, y, cell, array, and the distances through water from_start_m and to_end_m.
        end_array: The array to which to_end_m is measured.
        range_m: The detection range.
        merge_distance_m: Consecutive arrays within this straight-line distance are always merged.
        router: Measures the distance through water between arrays.

    Returns:
        The names of the arrays in each gate.
    """
    from_start_m = receivers["from_start_m"]
    to_end_m = receivers["to_end_m"]
    length_m = from_start_m[receivers["array"] == end_array].min()
    max_detour_m = max(_MAX_DETOUR_FRACTION * length_m, 2 * range_m)
    is_between = ((to_end_m <= length_m) | (from_start_m == 0)) & (from_start_m + to_end_m <= length_m + max_detour_m)
    is_beyond_end = (from_start_m >= length_m) & (from_start_m >= length_m + to_end_m - max_detour_m)
    on_route = receivers[(is_between | is_beyond_end) & np.isfinite(from_start_m)]
    distances_m = on_route.groupby("array")["from_start_m"].min().sort_values(kind="stable")
    positions = {name: rows[["x", "y"]].to_numpy(float) for name, rows in on_route.groupby("array")}
    cells = {name: rows["cell"].to_numpy() for name, rows in on_route.groupby("array")}

    gates: list[list[str]] = []
    for name, distance_m in distances_m.items():
        if gates:
            previous_name = gates[-1][-1]
            separations_m = cdist(positions[name], positions[previous_name])
            nearest_cell = cells[name][separations_m.min(axis=1).argmin()]
            # Arrays on either side of an island are further apart through water than in a straight line.
            separation_m = max(separations_m.min(), router.compute_distance_m(cells[previous_name], nearest_cell))
            if separations_m.min() <= merge_distance_m or distance_m - distances_m[previous_name] <= separation_m / 2:
                gates[-1].append(str(name))
                continue
        gates.append([str(name)])
    return [sorted(members) for members in gates]


def _validate_one_way(detections: pd.DataFrame) -> None:
    """Raise NotApplicableError unless enough of the animals detected at several arrays passed the gates in order."""
    is_one_way = [_is_one_way(rows) for _, rows in detections.groupby("animal") if rows["array"].nunique() > 1]
    if np.mean(is_one_way) < _MIN_ONE_WAY_FRACTION:
        raise NotApplicableError(
            f"only {sum(is_one_way)} of the {len(is_one_way)} animals heard at two or more arrays passed them in "
            "order and did not turn back"
        )


def _is_one_way(detections: pd.DataFrame) -> bool:
    """Return whether one animal arrived at the gates in order, and was last detected at the furthest of them."""
    arrivals = detections[detections["gate"] >= 0].groupby("gate")["first"].min()
    is_in_order = (arrivals.cummax() - arrivals <= _ORDER_TOLERANCE).all()
    is_final = detections["last"].max() - detections["last"] <= _ORDER_TOLERANCE
    return bool(len(arrivals) and is_in_order and detections["gate"][is_final].max() == arrivals.index[-1])
