"""The seven position algorithms, and the inputs that each uses."""

from enum import StrEnum


class Algorithm(StrEnum):
    """Centres of activity, and the six flapper algorithms of Lavender et al. (2023).

    AC stands for acoustic containers, DC for depth contours and PF for particle filtering, which adds a movement model.
    A member equals its name in configs and tables: `Algorithm("acpf") == "acpf"`.
    """

    COA = "coa"
    DC = "dc"
    AC = "ac"
    ACDC = "acdc"
    ACPF = "acpf"
    DCPF = "dcpf"
    ACDCPF = "acdcpf"

    @property
    def uses_detections(self) -> bool:
        """Whether it uses acoustic detections."""
        return self not in (Algorithm.DC, Algorithm.DCPF)

    @property
    def uses_depths(self) -> bool:
        """Whether it uses depth readings."""
        return self in (Algorithm.DC, Algorithm.ACDC, Algorithm.DCPF, Algorithm.ACDCPF)

    @property
    def uses_mobility(self) -> bool:
        """Whether it limits the distance moved in one step."""
        return self not in (Algorithm.COA, Algorithm.DC)

    @property
    def is_pf(self) -> bool:
        """Whether a movement model links the steps, whichever solver is used."""
        return self in (Algorithm.ACPF, Algorithm.DCPF, Algorithm.ACDCPF)

    @property
    def produces_maps(self) -> bool:
        """Whether it produces probability maps. COA produces points."""
        return self is not Algorithm.COA


ALGORITHMS_BY_PREFERENCE = (
    Algorithm.ACDCPF,
    Algorithm.ACPF,
    Algorithm.ACDC,
    Algorithm.AC,
    Algorithm.DCPF,
    Algorithm.DC,
)
"""The algorithms that produce maps, in descending order of how much of an animal's data they use."""
