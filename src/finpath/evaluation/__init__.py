"""Score estimates against ground truth, and measure their sensitivity to the configured distances."""
