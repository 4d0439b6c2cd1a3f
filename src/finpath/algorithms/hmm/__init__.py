"""The grid solver: forward-backward smoothing and backward sampling of a hidden Markov model."""
