"""Matching of detections to animals and deployments, and removal of duplicates."""

import numpy as np
import pandas as pd

from finpath.io.reasons import DropReason, NoteKind
from finpath.io.tables.sensors import get_sensor_columns
from finpath.io.validation_log import ValidationLog
from finpath.qc.deployments import find_deployments, flag_station_mismatches, is_adrift
from finpath.qc.identity import Equipment
from finpath.qc.matching import extract_serial, match_names
from finpath.qc.tagging import assign_animals, crop_to_animal_periods


def match_detections(
    table: pd.DataFrame,
    taggings: pd.DataFrame,
    animal_periods: pd.DataFrame,
    deployments: pd.DataFrame,
    deployment_intervals: pd.DataFrame,
    equipment: Equipment,
    log: ValidationLog,
) -> pd.DataFrame:
    """Match each detection to an animal and a deployment interval, and drop those that do not match.

    Args:
        table: The selected records of `inputs.detections`.
        taggings: The result of `clean_taggings`.
        animal_periods: The result of `build_animal_periods`.
        deployments: The deployments, including their servicing periods.
        deployment_intervals: The result of `subtract_servicing`.
        equipment: The tags that are not on animals.
        log: Receives the notes and the dropped rows.

    Returns:
        animal, time, deployment (a row number of `deployment_intervals`), depth, other sensors, file and line, sorted
        by the first three and without duplicates.
    """
    is_equipment = equipment.match_records(table)
    animals, animal_drop_masks = assign_animals(table, taggings)
    _flag_equipment(table.loc[is_equipment, ["animal", "tag"]], log)
    unknown_tags = table["tag"][animal_drop_masks[DropReason.UNKNOWN_TAG] & ~is_equipment]
    _flag_unknown_codes(unknown_tags, taggings, table["tag"], log)
    drop_masks = {DropReason.NOT_AN_ANIMAL: is_equipment} | animal_drop_masks
    table = table.assign(animal=animals)
    lacks_animal = np.any(list(drop_masks.values()), axis=0)

    interval_indices, is_listed = find_deployments(table, deployment_intervals)
    flag_station_mismatches(table["station"], interval_indices, deployment_intervals, log)
    is_unmatched = interval_indices < 0
    deployment_indices, _ = find_deployments(table.loc[is_unmatched, ["time", "receiver", "station"]], deployments)
    in_servicing = np.zeros(len(table), bool)
    in_servicing[is_unmatched] = deployment_indices >= 0
    drop_masks |= {
        DropReason.RECEIVER_ADRIFT: is_adrift(table),
        DropReason.RECEIVER_IN_SERVICING: in_servicing,
        DropReason.UNKNOWN_RECEIVER: is_unmatched & ~is_listed,
        DropReason.OUTSIDE_DEPLOYMENT: is_unmatched,
    }
    is_usable = np.ones(len(table), bool)
    for reason, mask in drop_masks.items():
        log.record_dropped("detections", table.loc[mask & is_usable, ["file", "line", "animal"]], reason)
        is_usable &= ~mask
    is_unexplained = is_unmatched & ~in_servicing & ~lacks_animal & ~drop_masks[DropReason.RECEIVER_ADRIFT]
    _flag_missing_deployments(table.loc[is_unexplained, ["receiver", "station", "time"]], log)
    if len(table) and len(deployments) and not is_listed.any():
        example = table[["receiver", "station"]].iloc[0].dropna().iloc[0]
        message = (
            f"The detections have receivers such as {example}, and the table such as {deployments['receiver'].iloc[0]}."
        )
        log.add_note(NoteKind.UNMATCHED_CODE, example, message)

    detections = _sort_detections(table.assign(deployment=interval_indices), np.flatnonzero(is_usable))
    is_duplicate = _find_exact_duplicates(detections) | _find_export_duplicates(detections)
    detections = log.drop_rows("detections", detections, is_duplicate, DropReason.DUPLICATE)
    return crop_to_animal_periods("detections", detections, animal_periods, log)


def _sort_detections(table: pd.DataFrame, rows: np.ndarray) -> pd.DataFrame:
    """Return the output columns of `rows`, sorted by animal, time and deployment."""
    depths = table["depth"].to_numpy(float)
    # The last key is the primary one.
    sort_keys = [
        table["deployment"].to_numpy(),
        table["time"].to_numpy().view(np.int64),
        table["animal"].cat.codes.to_numpy(),
    ]
    if not np.isnan(depths).all():
        # Among duplicates, one with a depth sorts first and is therefore kept.
        sort_keys.insert(0, depths)
    rows = rows[np.lexsort([key[rows] for key in sort_keys])]
    columns = ["time", "depth", *get_sensor_columns(table), "file", "line", "animal", "deployment"]
    return table[columns].iloc[rows].reset_index(drop=True)


def _find_exact_duplicates(detections: pd.DataFrame) -> np.ndarray:
    """Return a mask of the sorted `detections` with the same animal, time and deployment as the previous row."""
    is_duplicate = np.ones(len(detections), bool)
    is_duplicate[:1] = False
    for column in (detections["animal"].cat.codes, detections["time"], detections["deployment"]):
        is_duplicate[1:] &= column.to_numpy()[1:] == column.to_numpy()[:-1]
    return is_duplicate


def _find_export_duplicates(detections: pd.DataFrame) -> np.ndarray:
    """Return a mask of the detections that another file repeats within the same second.

    One download may be exported twice, with and without fractions of a second. A copy with a depth is preferred.
    """
    if len(detections["file"].cat.categories) < 2:
        return np.zeros(len(detections), bool)
    seconds = detections["time"].dt.floor("s")
    if (seconds == detections["time"]).all():
        return np.zeros(len(detections), bool)
    shares_second = seconds.eq(seconds.shift(1)) | seconds.eq(seconds.shift(-1))
    candidates = detections[shares_second].assign(time=seconds[shares_second]).sort_values("depth", kind="stable")
    preferred_files = candidates.groupby(["animal", "time", "deployment"], observed=True)["file"].transform("first")
    return detections.index.isin(candidates.index[candidates["file"] != preferred_files])


def _flag_equipment(detections: pd.DataFrame, log: ValidationLog) -> None:
    for (animal, tag), count in detections.groupby(["animal", "tag"], observed=True, dropna=False).size().items():
        log.add_note(
            NoteKind.NOT_AN_ANIMAL,
            tag if pd.isna(animal) else animal,
            f"The files identify it as equipment, so its {count:,} detections are dropped. "
            "If it is an animal, list it under select.animals.",
        )


def _flag_unknown_codes(
    unknown_tags: pd.Series, taggings: pd.DataFrame, detected_tags: pd.Series, log: ValidationLog
) -> None:
    """Log a note for each detected code that is on no animal and resembles a listed code with no detections."""
    listed_codes = taggings["tag"].dropna().unique()
    if not (len(unknown_tags) and len(listed_codes)):
        return
    matches = match_names(pd.Series(detected_tags.cat.categories), listed_codes, match_serials=True)
    undetected_codes = np.delete(listed_codes, matches[matches >= 0])
    undetected_by_signal = {extract_serial(code): code for code in undetected_codes}
    counts = unknown_tags.value_counts()
    for rank, (code, count) in enumerate(counts[counts > 0].items()):
        similar_code = undetected_by_signal.get(extract_serial(str(code)))
        if similar_code or (rank == 0 and len(undetected_codes) == len(listed_codes)):
            log.add_note(
                NoteKind.UNMATCHED_CODE,
                code,
                f"{code} was detected {count:,} times and is on no animal. The animals table has "
                f"{similar_code or undetected_codes[0]}, which was never detected. If they are one tag, write it in "
                "the table as it appears in the detections.",
            )


def _flag_missing_deployments(unmatched: pd.DataFrame, log: ValidationLog) -> None:
    names = unmatched["receiver"].astype(object).fillna(unmatched["station"].astype(object))
    for name, (count, first, last) in unmatched["time"].groupby(names).agg(["size", "min", "max"]).iterrows():
        log.add_note(
            NoteKind.NO_DEPLOYMENT,
            name,
            f"{count:,} detections from {first:%Y-%m-%d} to {last:%Y-%m-%d} match no deployment of this receiver. "
            "Add the deployment, or check its dates and their time zone.",
        )
