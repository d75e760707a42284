"""The command's arguments and exit status. Heavy imports wait until a job needs them."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from latentia import __version__
from latentia.errors import InputError

FIT_FAILED, BAD_INPUT = 1, 2

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"latentia {__version__}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Find hidden groups in a table, by maximum likelihood."""


File = Annotated[Path, typer.Argument(metavar="FILE", help="A CSV or TSV file.")]
Groups = Annotated[int, typer.Option("-k", min=1, help="The number of groups.")]
Columns = Annotated[
    str | None,
    typer.Option(metavar="A,B", help="The columns to use. By default, all that hold numbers."),
]
Decimal = Annotated[
    str | None, typer.Option(metavar="MARK", help="The decimal mark, where the file is unclear.")
]


@contextmanager
def _one_message() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        raise typer.Exit(BAD_INPUT) from None
    except (ArithmeticError, MemoryError) as error:
        print(f"Error: The fit failed: {error!r}", file=sys.stderr)
        raise typer.Exit(FIT_FAILED) from None


@app.command()
def fit(
    file: File,
    k: Groups,
    columns: Columns = None,
    covariance: Annotated[
        str, typer.Option(metavar="TYPE", help="full, tied, diag or spherical.")
    ] = "full",
    errors: Annotated[
        str | None,
        typer.Option(
            metavar="METHOD",
            help="information, sandwich, bootstrap or none. By default the first, if it is quick.",
        ),
    ] = None,
    decimal: Decimal = None,
    json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save a picture: .png, .svg or .pdf.")
    ] = None,
) -> None:
    """Fit a Gaussian mixture.

    \b
    Examples:
      latentia fit heights.csv --columns height_cm -k 2 --plot heights.png
      latentia fit flowers.csv -k 3 --covariance tied --json
    """
    from latentia.cli.fit import run_fit  # noqa: PLC0415

    with _one_message():
        converged = run_fit(
            file, k, columns, covariance.lower(), decimal, as_json=json, plot=plot, errors=errors
        )
    raise typer.Exit(0 if converged else FIT_FAILED)


@app.command()
def explain(
    file: File,
    report: Annotated[Path, typer.Option(metavar="FILE", help="The HTML page to write.")],
    k: Groups = 2,
    columns: Columns = None,
    decimal: Decimal = None,
) -> None:
    """Write a page that shows how EM works, on one column of your own data.

    \b
    Example:
      latentia explain heights.csv --columns height_cm -k 2 --report em.html
    """
    from latentia.cli.explain import run_explain  # noqa: PLC0415

    with _one_message():
        run_explain(file, k, columns, decimal, report)


def run() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    app(prog_name="latentia")
