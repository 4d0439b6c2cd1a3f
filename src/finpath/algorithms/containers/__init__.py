"""The algorithms that map each step independently (AC, DC and ACDC), and centres of activity."""
