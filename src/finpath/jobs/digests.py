"""Digests of the package's source files, which invalidate Snakemake's results and Numba's cache.

Snakemake does not detect an edit to a library that a script imports, and Numba does not detect an edit to a function
that a cached kernel calls from another file.
"""

import hashlib
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryFile

from finpath.files import make_directory_name

PACKAGE_DIRECTORY = Path(__file__).parents[1]
_BUNDLED_PIPELINE = PACKAGE_DIRECTORY / "pipeline"
PIPELINE_DIRECTORY = _BUNDLED_PIPELINE if _BUNDLED_PIPELINE.is_dir() else PACKAGE_DIRECTORY.parents[1]
"""The parent of workflow/, scripts/ and envs/: the copy that a wheel bundles, or else the root of the checkout."""
FALLBACK_CACHE_DIRECTORY = Path(".snakemake/cache")
"""The cache to use, relative to the working directory, if the user's cache directory is not writable."""

_PACKAGE_IMPORT = re.compile(
    r"^ *(?:lazy )?(?:from (finpath[\w.]*) import (\([^)]*\)|.*)|import (finpath[\w.]*))", re.MULTILINE
)
_KERNEL_IMPORT = re.compile(rb"(?m)^(lazy )?(from|import) (numba|finpath.algorithms.hmm.simd)")
"""Matches the source of a module that defines Numba kernels."""
_KERNEL_CACHE_PREFIX = "finpath-kernels-"


def compute_code_digest(script_name: str) -> str:
    """Compute one digest of the script `scripts/<script_name>` and of all the package files that it depends on."""
    return _compute_combined_digest(find_transitive_dependencies(PIPELINE_DIRECTORY / "scripts" / script_name))


def find_transitive_dependencies(source_file: Path) -> set[Path]:
    """Return `source_file`, the finpath modules that it imports directly or indirectly, and their packages' data."""
    visited = set()
    pending = [source_file]
    while pending:
        path = pending.pop()
        if path not in visited:
            visited.add(path)
            pending += _find_direct_dependencies(path)
    return visited


@cache
def use_kernel_cache() -> None:
    """Point Numba, in this process and its children, at a cache directory named for the digest of all kernels.

    Call this before Numba is imported. It removes the caches of this installation's earlier kernels.
    """
    kernel_files = [path for path in PACKAGE_DIRECTORY.rglob("*.py") if _KERNEL_IMPORT.search(path.read_bytes())]
    source_files = set(kernel_files)
    for kernel_file in kernel_files:
        # Constants that a kernel's module imports are compiled into the kernel.
        source_files.update(path for path in _find_direct_dependencies(kernel_file) if path.parent.name != "config")
    installation_name = f"{_KERNEL_CACHE_PREFIX}{make_directory_name(str(PACKAGE_DIRECTORY))}"
    cache_directory = _choose_cache_root() / installation_name / _compute_combined_digest(source_files)
    if not cache_directory.exists():
        shutil.rmtree(cache_directory.parent, ignore_errors=True)
    os.environ["NUMBA_CACHE_DIR"] = str(cache_directory)


def get_user_cache_directory() -> Path:
    """Return `$XDG_CACHE_HOME`, or `~/.cache` if that is unset or empty."""
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()


def find_writable_directory(*candidates: Path) -> Path | None:
    """Return the first of `candidates` that can be created and written to, or None."""
    for directory in candidates:
        with suppress(OSError):
            directory.mkdir(parents=True, exist_ok=True)
            TemporaryFile(dir=directory).close()
            return directory
    return None


def _choose_cache_root() -> Path:
    """Return the first writable of `$NUMBA_CACHE_DIR`, the package's `__pycache__` and the user's cache directory."""
    candidates = [PACKAGE_DIRECTORY / "__pycache__", get_user_cache_directory()]
    if configured := os.environ.get("NUMBA_CACHE_DIR"):
        # A parent process that called `use_kernel_cache` has already appended two levels.
        root = Path(configured).parents[1] if _KERNEL_CACHE_PREFIX in configured else Path(configured)
        candidates.insert(0, root.absolute())
    return find_writable_directory(*candidates) or FALLBACK_CACHE_DIRECTORY


def _compute_combined_digest(files: Iterable[Path]) -> str:
    """Compute a digest of the contents of `files` that is independent of their order and their paths."""
    return hashlib.sha256(b"".join(sorted(map(_hash_file, files)))).hexdigest()[:16]


@cache
def _hash_file(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


@cache
def _find_direct_dependencies(path: Path) -> list[Path]:
    """Return the finpath modules that `path` imports and, for a subpackage's `__init__.py`, its data files."""
    if path.suffix != ".py":
        return []
    dependencies = [file for name in _find_imports(path.read_text("utf-8")) for file in _resolve_import(name)]
    if path.name == "__init__.py" and path.parent != PACKAGE_DIRECTORY:
        dependencies += [
            file
            for file in path.parent.rglob("[!.]*")
            if "__pycache__" not in file.parts and file.suffix != ".py" and file.is_file()
        ]
    return dependencies


def _find_imports(source: str) -> Iterator[str]:
    """Yield the dotted finpath names that `source` imports, including lazy imports and imports inside functions.

    This uses a regular expression because parsing every file with `ast` would add half a second to each run.
    """
    for from_module, imported_names, imported_module in _PACKAGE_IMPORT.findall(source):
        if imported_module:
            yield imported_module
        else:
            yield from (f"{from_module}.{name}" for name in re.findall(r"\w+", imported_names))


@cache
def _resolve_import(dotted_name: str) -> list[Path]:
    """Return the files that importing `dotted_name` executes: the module, and each subpackage above it."""
    top_level_name, *parts = dotted_name.split(".")
    if top_level_name != PACKAGE_DIRECTORY.name:
        return []
    stems = [PACKAGE_DIRECTORY.joinpath(*parts[: depth + 1]) for depth in range(len(parts))]
    return [file for stem in stems for file in (stem / "__init__.py", stem.with_suffix(".py")) if file.is_file()]
