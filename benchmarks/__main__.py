"""Measure every row of docs/speed.md: `python -m benchmarks`."""

from benchmarks import pipeline, speed

if __name__ == "__main__":
    speed.main([])
    pipeline.main([])
