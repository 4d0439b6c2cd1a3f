"""Summaries of depth, temperature and other sensors, whether transmitted or archived. See docs/sensors.md."""
