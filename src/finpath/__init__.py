"""Positions, space use and behaviour of tagged fish, with uncertainty. docs/python.md describes this interface."""

from importlib import import_module
from typing import Any

# Each name is imported on first access, so that commands and jobs do not load the entire library. A `lazy import`
# would not do: the Numba cache must be configured before any kernel is imported.
_MODULE_BY_NAME = {
    "load_study": "finpath.api.study",
    "open_results": "finpath.api.results",
    "classify_depths": "finpath.behaviour.pandas_api",
    "shortest_route": "finpath.grid.routes",
    "shortest_distances": "finpath.grid.routes",
    "FinpathError": "finpath.errors",
}
__all__ = list(_MODULE_BY_NAME)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'finpath' has no attribute {name!r}")
    import_module("finpath.jobs.digests").use_kernel_cache()
    return getattr(import_module(_MODULE_BY_NAME[name]), name)


def __dir__() -> list[str]:
    return __all__
