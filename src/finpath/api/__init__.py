"""The Python interface: an in-memory study, the positions of one animal, and the results of a finished run."""
