"""The fitted classifier, and its JSON file, which is validated when it is read."""

import json
from pathlib import Path
from typing import Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, ValidationError, model_validator

from finpath.behaviour.pca import standardise_columns
from finpath.config.behaviour import FeatureSettings, MeasurementSettings
from finpath.config.fields import Section
from finpath.errors import InputError
from finpath.files import write_json

FORMAT_VERSION = 1


class Scaling(Section):
    """The fitted parameters of a z-score standardisation, by column."""

    columns: list[str]
    mean: list[float]
    sd: list[float]
    """0 for a column that was constant, which is then ignored."""

    def transform(self, table: pd.DataFrame) -> np.ndarray:
        """Return the z-scores of the `columns` of `table`, shape (rows, columns)."""
        return standardise_columns(table[self.columns].to_numpy(float), np.array(self.mean), np.array(self.sd))


class Cluster(Section):
    """One cluster of a fitted classifier."""

    name: str
    description: str
    centre: list[float]
    """The centroid, in standardised features."""
    radius: float
    """The maximum distance of a training day from the centroid."""


class Classifier(Section):
    """A nearest-centroid classifier of days with its preprocessing. The fields are the keys of classifier.json."""

    format: Literal["finpath behaviour classifier"] = "finpath behaviour classifier"
    format_version: int = FORMAT_VERSION
    measures: MeasurementSettings
    precision: float = Field(0, ge=0)
    """The depth resolution in metres to which features were coarsened, or 0 if they were not."""
    wavelets: Scaling
    components: list[list[float]]
    """Unit eigenvectors over the wavelet columns, giving the features PC1, PC2 and so on."""
    features: Scaling
    clusters: list[Cluster] = Field(min_length=1)
    """In order of cluster number, from 1."""
    resampled_centres: list[dict[int, list[float]]] = Field(min_length=1)
    """The centroids of each bootstrap sample, by cluster number."""

    @model_validator(mode="after")
    def _validate_shapes(self) -> Self:
        centres = [cluster.centre for cluster in self.clusters]
        centres += [centre for sample in self.resampled_centres for centre in sample.values()]
        for key, scaling, vectors in (
            ("wavelets", self.wavelets, self.components),
            ("features", self.features, centres),
        ):
            for vector in (scaling.mean, scaling.sd, *vectors):
                if len(vector) != len(scaling.columns):
                    raise ValueError(
                        f"{key}.columns and a vector over them differ in length: "
                        f"{len(scaling.columns)} and {len(vector)}"
                    )
        if self.measures.interval is None:
            raise ValueError("measures.interval is missing")
        if not all(self.resampled_centres):
            raise ValueError("an entry of resampled_centres is empty")
        return self


def compute_component_scores(wavelets: pd.DataFrame, scaling: Scaling, components: list[list[float]]) -> pd.DataFrame:
    """Project each day's standardised wavelet statistics onto the unit eigenvectors, giving PC1, PC2 and so on."""
    eigenvectors = np.reshape(components, (len(components), len(scaling.columns)))
    scores = scaling.transform(wavelets) @ eigenvectors.T
    return pd.DataFrame(scores, wavelets.index, [f"PC{index + 1}" for index in range(len(components))])


def write_classifier(classifier: Classifier, path: Path) -> None:
    """Write `classifier` to `path` as JSON."""
    write_json(classifier.model_dump(mode="json"), path)


def read_classifier(path: Path) -> Classifier:
    """Read and validate a classifier that any release wrote.

    Args:
        path: A classifier.json file.

    Returns:
        The classifier.

    Raises:
        InputError: If the file is missing or invalid, or has another format version.
    """
    hint = "Give the behaviour/classifier.json of an earlier run, unedited."
    try:
        document = json.loads(path.read_bytes())
        if isinstance(document, dict) and document.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {document['format_version']}, and this finpath reads {FORMAT_VERSION}. "
                "Use the finpath that wrote it, or fit the classifier again."
            )
        return Classifier.model_validate(document)
    except ValidationError as error:
        details = error.errors()[0]
        key = ".".join(map(str, details["loc"]))
        raise InputError(f"{path} is not a behaviour classifier ({key}: {details['msg']}). {hint}") from None
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read as a behaviour classifier ({error}). {hint}") from None


def resolve_settings[SettingsT: FeatureSettings](settings: SettingsT) -> SettingsT:
    """Override the measurement settings with a saved classifier's, so that new days are comparable with its own.

    Args:
        settings: The config's `behaviour` block.

    Returns:
        The settings to compute features with. They are unchanged if `settings.classifier` is None.
    """
    if settings.classifier is None:
        return settings
    return settings.model_copy(update=dict(read_classifier(settings.classifier).measures))
