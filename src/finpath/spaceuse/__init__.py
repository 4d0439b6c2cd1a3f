"""Space-use analyses of estimated positions and of detections: ranges, residency, habitat, visits, passage and pairs.

The `*_outputs` modules read and write the results directory, and `population_maps` averages maps on disk. All the
other modules only compute. docs/space-use.md defines each result.
"""
