"""The references that the methods section may cite."""

_REFERENCES = {
    ("Beale et al.", 2026): "Beale, C. S., Hounslow, J. L., Beer, A. J. E., Braccini, M. et al. (2026). FishDiveR: "
    "wavelet analyses and machine learning provide robust classification of animal behaviour from time-depth data. "
    "Movement Ecology 14, 8. https://doi.org/10.1186/s40462-025-00622-w",
    ("Cormack", 1964): "Cormack, R. M. (1964). Estimates of survival from the sighting of marked animals. Biometrika "
    "51, 429–438. https://doi.org/10.1093/biomet/51.3-4.429",
    ("Jolly", 1965): "Jolly, G. M. (1965). Explicit estimates from capture-recapture data with both death and "
    "immigration: stochastic model. Biometrika 52, 225–247. https://doi.org/10.1093/biomet/52.1-2.225",
    ("Lavender et al.", 2023): "Lavender, E., Biber, S., Illian, J., James, M., Wright, P. J., Thorburn, J. and Smout, "
    "S. (2023). An integrative modelling framework for passive acoustic telemetry. Methods in Ecology and Evolution "
    "14, 2626–2638. https://doi.org/10.1111/2041-210X.14193",
    ("Seber", 1965): "Seber, G. A. F. (1965). A note on the multiple-recapture census. Biometrika 52, 249–259. "
    "https://doi.org/10.1093/biomet/52.1-2.249",
    ("Simpfendorfer et al.", 2002): "Simpfendorfer, C. A., Heupel, M. R. and Hueter, R. E. (2002). Estimation of "
    "short-term centers of activity from an array of omnidirectional hydrophones and its use in studying animal "
    "movements. Canadian Journal of Fisheries and Aquatic Sciences 59, 23–32. https://doi.org/10.1139/f01-191",
}  # fmt: skip


def list_cited_references(text: str) -> list[str]:
    """Return the full references of the papers that `text` cites by author and year."""
    text = text.replace("(", "")
    return [reference for (authors, year), reference in _REFERENCES.items() if f"{authors} {year}" in text]
