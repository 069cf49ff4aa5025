"""The commands and their options. Each imports its implementation lazily, so --help is fast."""

import sys
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option
from typer.core import TyperGroup

from tilewright.cli.options import (
    TARGET_NAMES,
    Batch,
    CsvFile,
    DeviceName,
    Json,
    KernelName,
    LogFile,
    PlotFile,
    ProblemTokens,
    TargetName,
)
from tilewright.cli.output import print_status


class _ErrorHandlingGroup(TyperGroup):
    """Turns errors and warnings into plain messages."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ctx.meta["is_help"] = "--help" in args  # A command's help is printed after `main` has run.
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_: print_status(f"warning: {message}")
                return super().invoke(ctx)
        except (typer.Exit, typer.Abort, BrokenPipeError):
            raise
        except KeyboardInterrupt:
            print_status("interrupted")
            sys.exit(130)
        except (ValueError, TypeError, RuntimeError, OSError, MemoryError, ImportError) as error:
            print_status(f"error: {error}")
            sys.exit(1)


_PLAIN_HELP: dict[str, Any] = {"no_args_is_help": True, "rich_markup_mode": None}
# So that a MIOpenDriver command needs no quotes. Its parser refuses unknown flags by name.
_TAKES_PROBLEM = {"ignore_unknown_options": True}

app = typer.Typer(
    cls=_ErrorHandlingGroup, add_completion=False, pretty_exceptions_enable=False, **_PLAIN_HELP
)
store = typer.Typer(help="List, export, import or clear the tuning results.", **_PLAIN_HELP)
app.add_typer(store, name="store")


def _show_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"tilewright {version('tilewright')}")
        raise typer.Exit


@app.callback()
def main(
    context: typer.Context,
    imports: Annotated[
        list[str] | None,
        Option("--import", metavar="MODULE_OR_FILE", help="Import templates; may be repeated."),
    ] = None,
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Inspect, profile and tune GEMM and convolution kernels on OpenCL devices."""
    context.obj = imports or []
    # `lint` imports them itself, because they may be among the files that it checks.
    if not context.meta["is_help"] and context.invoked_subcommand != "lint":
        from tilewright.cli.imports import import_templates

        import_templates(context.obj)


@app.command()
def devices(json: Json = False) -> None:
    """List the OpenCL devices, best first."""
    from tilewright.cli import machine

    machine.list_devices().emit(json)


@app.command()
def check(
    family: Annotated[str | None, Option(help="Only this family.")] = None,
    device: DeviceName = None,
    json: Json = False,
) -> None:
    """Verify every engine that the device can run."""
    from tilewright.cli import machine

    machine.check_engines(family, device).emit(json)


@app.command()
def instances(
    operation: Annotated[
        str | None, Option(help="gemm, conv, conv_backward_data or conv_backward_weight.")
    ] = None,
    dtype: Annotated[str, Option(help="The operands' type.")] = "fp16",
    layout: Annotated[str | None, Option(help="As in a problem: rcr, channels_first...")] = None,
    rank: Annotated[int, Option(min=1, max=3, help="A convolution's spatial axes.")] = 2,
    family: Annotated[str | None, Option(help="Only this family.")] = None,
    match: Annotated[str, Option(help="Only instance strings that hold this text.")] = "",
    problem: Annotated[
        str | None, Option(help="Only kernels that can run this, in place of the first four.")
    ] = None,
    short: Annotated[bool, Option("--short", help="Print short strings.")] = False,
    device: DeviceName = None,
    json: Json = False,
) -> None:
    """List the shipped kernels."""
    from tilewright.cli import kernels

    if problem is None:
        selected = kernels.find_shipped_kernels(operation, dtype, layout, rank)
    else:
        selected = kernels.find_supporting_kernels(problem, device)
    kernels.list_kernels(selected, family, match, short).emit(json)


@app.command()
def describe(string: KernelName, json: Json = False) -> None:
    """Describe a kernel."""
    from tilewright.cli import kernels

    kernels.describe_kernel(string).emit(json)


@app.command()
def diff(first: KernelName, second: KernelName, json: Json = False) -> None:
    """Show the traits in which two kernels differ."""
    from tilewright.cli import kernels

    kernels.diff_kernels(first, second).emit(json)


@app.command()
def source(
    string: KernelName,
    problem: Annotated[str | None, Option(help="Whose sizes to generate it for.")] = None,
    target: TargetName = None,
    device: DeviceName = None,
    json: Json = False,
) -> None:
    """Print a kernel's OpenCL C."""
    from tilewright.cli import kernels

    kernels.generate_source(string, problem, target, device).emit(json)


@app.command(context_settings=_TAKES_PROBLEM)
def explain(
    problem: ProblemTokens = None,
    include_all: Annotated[bool, Option("--all", help="Name each kernel that declined.")] = False,
    target: TargetName = None,
    device: DeviceName = None,
    json: Json = False,
) -> None:
    """Say which kernel a problem gets, and why."""
    from tilewright.cli import explanations

    explanations.explain_problems(problem or [], target, device, include_all).emit(json)


@app.command()
def lint(
    context: typer.Context,
    paths: Annotated[
        list[Path], Argument(exists=True, metavar="PATH...", help="Python files or directories.")
    ],
    target: Annotated[
        list[str] | None,
        Option(
            metavar="NAME", help=f"Also check the kernels against {TARGET_NAMES}; may be repeated."
        ),
    ] = None,
    json: Json = False,
) -> None:
    """Import modules, and report every kernel declaration that fails."""
    from tilewright.cli import linting

    linting.report_findings(paths, target or [], context.obj).emit(json)


@app.command(context_settings=_TAKES_PROBLEM)
def profile(
    problem: ProblemTokens = None,
    file: LogFile = None,
    top: Annotated[int, Option(min=1, metavar="N", help="Try the dispatcher's first N.")] = 4,
    include_all: Annotated[bool, Option("--all", help="Try every kernel, CK's included.")] = False,
    kernel: Annotated[
        list[str] | None, Option(metavar="STRING", help="Try just this one; may be repeated.")
    ] = None,
    batch: Batch = None,
    csv: CsvFile = None,
    plot: PlotFile = None,
    device: DeviceName = None,
    json: Json = False,
) -> None:
    """Verify and time kernels on a problem, or on each in a log."""
    from tilewright.cli import results, runs

    if include_all and kernel:
        raise ValueError("give --all or --kernel, not both")
    files = results.OutputFiles.validate(csv, plot, file)
    workload = runs.Workload.load(problem or [], file, batch, device)
    measurements = runs.profile_workload(workload, None if include_all else top, kernel)
    results.make_report(measurements, files).emit(json)


@app.command(context_settings=_TAKES_PROBLEM)
def tune(
    problem: ProblemTokens = None,
    file: LogFile = None,
    seconds: Annotated[float, Option(help="The budget for each problem.")] = 10,
    again: Annotated[bool, Option("--again", help="Also tune what has been tuned.")] = False,
    stale: Annotated[
        bool, Option("--stale", help="Only verify and re-time the store's stale winners.")
    ] = False,
    batch: Batch = None,
    csv: CsvFile = None,
    plot: PlotFile = None,
    device: DeviceName = None,
    json: Json = False,
) -> None:
    """Find and store the fastest kernel for each problem."""
    from tilewright.cli import results, runs, stored

    files = results.OutputFiles.validate(csv, plot, file)
    if stale:
        if problem or file or batch or again:
            raise ValueError("--stale cannot be combined with PROBLEM, --file, --batch or --again")
        if plot and device is None:
            raise ValueError("--stale with --plot needs --device: a roofline shows one device")
        results.make_report(stored.retune_stale_entries(seconds, device), files).emit(json)
        return
    workload = runs.Workload.load(problem or [], file, batch, device)
    results.make_report(runs.tune_workload(workload, seconds, again), files).emit(json)


@store.command("list")
def list_entries(json: Json = False) -> None:
    """List the tuning results, and say which are stale."""
    from tilewright.cli import stored

    stored.list_entries().emit(json)


@store.command("export")
def export_entries(file: Annotated[Path, Argument(dir_okay=False)], json: Json = False) -> None:
    """Write the tuning results to a JSON file."""
    from tilewright.cli import stored

    stored.export_entries(file).emit(json)


@store.command("import")
def import_entries(
    file: Annotated[Path, Argument(exists=True, dir_okay=False)], json: Json = False
) -> None:
    """Add the tuning results of an exported file."""
    from tilewright.cli import stored

    stored.import_entries(file).emit(json)


@store.command("clear")
def clear_entries(json: Json = False) -> None:
    """Remove all tuning results."""
    from tilewright.cli import stored

    stored.clear_entries().emit(json)
