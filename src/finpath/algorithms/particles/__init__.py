"""The particle solver: an auxiliary particle filter on grid cells, followed by backward reweighting."""
