"""Detection, depth and movement: what each cell makes of the records, and how likely each move is."""
