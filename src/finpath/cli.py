"""The `finpath` command. The subcommands' modules are imported lazily, so that `--help` starts quickly."""

import json
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Annotated
lazy from importlib import metadata

import typer

from finpath.errors import FinpathError
from finpath.jobs import use_kernel_cache
lazy from finpath.commands.check import check_study
lazy from finpath.commands.init import write_config_for_downloads, write_demo_study
lazy from finpath.commands.inspect import format_summary, inspect_file
lazy from finpath.commands.run import run_rule_file, run_workflow
lazy from finpath.config import load_config
lazy from finpath.jobs.launch import snakefile
lazy from finpath.paper.design import validate_options
lazy from finpath.planning.options import make_plan, select_planning_settings

app = typer.Typer(
    help="Estimate the positions of tagged fish, with their uncertainty, and classify their behaviour.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

ConfigArgument = Annotated[Path, typer.Argument(metavar="CONFIG", help="The study's YAML file.")]
SnakemakeOptions = Annotated[list[str] | None, typer.Argument(metavar="[-- SNAKEMAKE OPTIONS]", help="Such as -n.")]
ResultsOption = Annotated[Path, typer.Option("--results", metavar="DIR", help="The results directory.")]
CoresOption = Annotated[int | None, typer.Option(min=1, metavar="N", help="Concurrent jobs. Default: one per core.")]


class Scheduler(StrEnum):
    """A cluster scheduler. Each value is the name of a profile in workflow/profiles."""

    SLURM = "slurm"
    PBS = "pbs"
    SGE = "sge"
    LSF = "lsf"


@contextmanager
def _exit_on_error() -> Iterator[None]:
    """Print a `FinpathError` or `OSError` without a traceback, and exit with status 1."""
    try:
        yield
    except (FinpathError, OSError) as error:
        if isinstance(error, OSError) and error.filename:
            typer.echo(f"{error.filename}: {error.strerror}.", err=True)
        else:
            typer.echo(str(error), err=True)
        raise typer.Exit(1) from None


def _show_version(is_requested: bool) -> None:
    if is_requested:
        typer.echo(f"finpath {metadata.version('finpath')}")
        raise typer.Exit


@app.callback()
def _prepare_command(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    use_kernel_cache()


@app.command("run")
def run_study(
    config_file: ConfigArgument,
    options: SnakemakeOptions = None,
    results_directory: ResultsOption = Path("results"),
    cores: CoresOption = None,
    slurm: Annotated[bool, typer.Option("--slurm", help="Short for --cluster slurm.")] = False,
    cluster: Annotated[Scheduler | None, typer.Option(help="Submit the jobs to this cluster scheduler.")] = None,
) -> None:
    """Run a study, or bring its results up to date."""
    options = options or []
    if scheduler := Scheduler.SLURM if slurm else cluster:
        options = ["--workflow-profile", str(snakefile().parent / "profiles" / scheduler), *options]
    with _exit_on_error():
        run_workflow(config_file, results_directory, cores, options)


@app.command("init")
def initialise_study(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="Created if it does not exist.")],
    downloads_directory: Annotated[
        Path | None, typer.Option("--from", metavar="DIR", help="The directory of your study's files.")
    ] = None,
) -> None:
    """Write a config for a directory of your files, or without --from a small simulated study."""
    with _exit_on_error():
        if downloads_directory:
            typer.echo(write_config_for_downloads(downloads_directory, directory))
            return
        config_file = write_demo_study(directory)
    command = f"finpath run {shlex.quote(str(config_file))}"
    typer.echo(f"Wrote a simulated study to {directory}. Run it with:\n\n    {command}")


@app.command("check")
def check_inputs(config_file: ConfigArgument) -> None:
    """Read and cross-check all inputs, and estimate time and memory."""
    with _exit_on_error():
        typer.echo(check_study(load_config(config_file)))


@app.command("inspect")
def inspect_input(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Any file that could be an input.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    timezone: Annotated[
        str | None, typer.Option(metavar="ZONE", help="The time zone of timestamps that specify none.")
    ] = None,
) -> None:
    """Summarise the format and content of one file."""
    with _exit_on_error():
        summary = inspect_file(file, timezone)
    typer.echo(json.dumps(summary, indent=2) if as_json else format_summary(summary))


@app.command("paper")
def reproduce_papers(
    options: SnakemakeOptions = None,
    results_directory: ResultsOption = Path("results"),
    replicates: Annotated[int | None, typer.Option(metavar="N", help="Replicates per simulation. Default: 20.")] = None,
    data: Annotated[Path | None, typer.Option(metavar="DIR", help="Adds the paper's arrays and real animals.")] = None,
    cores: CoresOption = None,
) -> None:
    """Rerun both papers' analyses, into DIR/paper."""
    with _exit_on_error():
        settings = validate_options(replicates, data).model_dump(mode="json")
        run_rule_file("paper", settings, results_directory / "paper", cores, options or ())


@app.command("plan")
def compare_layouts(
    config_file: ConfigArgument,
    layouts: Annotated[
        list[str],
        typer.Argument(metavar="LAYOUT...", help="A table of receivers, or regular:N, random:N, clustered:N."),
    ],
    results_directory: ResultsOption = Path("results"),
    replicates: Annotated[int | None, typer.Option(metavar="N", help="Simulated animals. Default: 40.")] = None,
    duration: Annotated[str | None, typer.Option(metavar="TIME", help="Duration of each track. Default: 1d.")] = None,
    release: Annotated[
        tuple[float, float] | None, typer.Option(metavar="LON LAT", help="Where tracks start. Default: anywhere.")
    ] = None,
    home_radius: Annotated[
        float | None, typer.Option(metavar="METRES", help="Keeps each animal near its starting position.")
    ] = None,
    resting: Annotated[
        float | None, typer.Option(metavar="FRACTION", help="Fraction of time spent resting. Default: 0.5.")
    ] = None,
    cores: CoresOption = None,
) -> None:
    """Compare layouts of receivers by simulation, into DIR/plan."""
    with _exit_on_error():
        config = load_config(config_file)
        plan = make_plan(
            config,
            layouts,
            replicates=replicates,
            duration=duration,
            release=release,
            home_radius=home_radius,
            resting=resting,
        )
        settings = {"study": select_planning_settings(config), "plan": plan.model_dump(mode="json")}
        run_rule_file("planning", settings, results_directory / "plan", cores)
