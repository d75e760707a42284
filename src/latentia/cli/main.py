"""The command's arguments and exit status. Heavy imports wait until a job needs them."""

import atexit
import gc
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import typer

from latentia.core.version import __version__
from latentia.errors import InputError
lazy from latentia.cli.explain import run_explain
lazy from latentia.cli.fit import run_fit
lazy from latentia.cli.forecast import run_forecast
lazy from latentia.cli.io import layout_of
lazy from latentia.cli.model_files import Job, run_impute, run_predict, run_sample, run_sample_given
lazy from latentia.cli.request import Request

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


File = Annotated[
    str,
    typer.Argument(
        metavar="FILE",
        help="CSV, a workbook, SPSS, Stata, SAS, Parquet, JSON Lines or NumPy, perhaps gzipped. "
        "Or a folder or a pattern of files, - for standard input, or numbers in quotes.",
    ),
]
Groups = Annotated[int, typer.Option("-k", min=1, help="The number of groups.")]
Columns = Annotated[
    str | None,
    typer.Option(
        metavar="A,B",
        help="The columns to use, such as age,q1:q12 or 'q*'. By default, the measurements.",
    ),
]
Decimal = Annotated[
    str | None, typer.Option(metavar="MARK", help="The decimal mark, where the file is unclear.")
]
Separator = Annotated[
    str | None, typer.Option(metavar="MARK", help="Likewise between cells: a sign, tab or space.")
]
Encoding = Annotated[str | None, typer.Option(metavar="NAME", help="Likewise, such as cp1252.")]
HeaderLine = Annotated[
    int | None,
    typer.Option(
        "--header", metavar="LINE", min=0, help="Likewise the header's line, or 0 for none."
    ),
]
Worksheet = Annotated[str | None, typer.Option("--sheet", metavar="NAME", help="Of a workbook.")]
Missing = Annotated[
    list[str] | None,
    typer.Option(
        "--missing",
        metavar="[A,B=]CODES",
        help="Values such as -99,999 that stand for a missing cell, or none. It can be repeated.",
    ),
]
DropIncomplete = Annotated[
    bool, typer.Option("--drop-incomplete", help="Drop rows that lack a predictor or a covariate.")
]
SavedModel = Annotated[Path, typer.Argument(metavar="MODEL", help="What fit --save wrote.")]
Output = Annotated[
    Path | None,
    typer.Option(
        "--output",
        "-o",
        metavar="FILE",
        help="A .csv, .tsv, .xlsx, .parquet, .jsonl or .npy to write.",
    ),
]
Seed = Annotated[int | None, typer.Option(metavar="N", min=0, help="For the random numbers.")]
Threads = Annotated[
    int | None, typer.Option(metavar="N", min=1, help="By default, one for each core.")
]


@contextmanager
def _one_message() -> Iterator[None]:
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        raise  # its reader has seen enough
    except OSError as error:
        print(f"Error: Cannot write the answer: {error.strerror or error}.", file=sys.stderr)
        sys.stdout = None  # or Python would try again as it ends
        raise typer.Exit(BAD_INPUT) from None
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        raise typer.Exit(BAD_INPUT) from None
    except (ArithmeticError, MemoryError) as error:
        print(f"Error: The fit failed: {error!r}", file=sys.stderr)
        raise typer.Exit(FIT_FAILED) from None


def _text(metavar: str, help_text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help_text)


@app.command()
def fit(
    context: typer.Context,
    file: File,
    k: Annotated[
        str | None,
        _text(
            "K",
            "The number of groups, or a range such as 1:6 to choose from. By default, it chooses.",
            "-k",
        ),
    ] = None,
    columns: Columns = None,
    exclude: Annotated[
        str | None, _text("A,B", "Columns to leave out of the measurements.")
    ] = None,
    model: Annotated[
        str | None,
        _text(
            "NAME",
            "gaussian, bayesian, mixture, regression, hmm, switching, state-space, factor, ppca or "
            "nmf. By default, what the other options need.",
            "--model",
        ),
    ] = None,
    covariance: Annotated[
        str | None,
        _text(
            "TYPE",
            "full, tied, diag, spherical or a code such as VEV. Several, or all, to choose from.",
        ),
    ] = None,
    family: Annotated[
        list[str] | None,
        _text(
            "[A,B=]NAME",
            "A family, for the columns named or else for all others. It can be repeated.",
            "--family",
            "--families",
        ),
    ] = None,
    response: Annotated[
        str | None, _text("COLUMN", "Fit regressions of this on the columns.")
    ] = None,
    weights: Annotated[str | None, _text("COLUMN", "Each row's count or sampling weight.")] = None,
    weight_type: Annotated[
        str | None, _text("TYPE", "counts or sampling. By default, whole numbers are counts.")
    ] = None,
    clusters: Annotated[str | None, _text("COLUMN", "A survey's primary sampling units.")] = None,
    strata: Annotated[str | None, _text("COLUMN", "A survey's strata.")] = None,
    joint: Annotated[
        list[str] | None,
        _text("A,B", "Categories that depend on each other within a class. It can be repeated."),
    ] = None,
    outcome: Annotated[
        str | None, _text("A,B", "Columns to compare between the classes, once they are found.")
    ] = None,
    labels: Annotated[str | None, _text("COLUMN", "Known groups, empty where unknown.")] = None,
    covariates: Annotated[
        str | None, _text("A,B", "Columns on which the groups' shares, or a chain's moves, depend.")
    ] = None,
    subjects: Annotated[
        str | None, _text("COLUMN", "Ids, such as of people, whose rows share one group.")
    ] = None,
    random: Annotated[
        str | None, _text("A,B", "Terms with a random effect for each subject, such as intercept.")
    ] = None,
    common: Annotated[
        str | None, _text("A,B", "Terms with one coefficient for all groups.")
    ] = None,
    equal_scale: Annotated[
        bool, typer.Option("--equal-scale", help="One residual deviation for all groups.")
    ] = False,
    degree: Annotated[str | None, _text("A=N,B=N", "Polynomials in predictors.")] = None,
    offset: Annotated[
        str | None, _text("COLUMN", "Added to the linear predictor, such as a log exposure.")
    ] = None,
    zero_inflated: Annotated[
        bool, typer.Option("--zero-inflated", help="Add a group that gives only zeros.")
    ] = False,
    noise: Annotated[
        bool, typer.Option("--noise", help="Add a uniform group for outliers.")
    ] = False,
    fixed: Annotated[str | None, _text("JSON", "Values to hold, with null where free.")] = None,
    prior: Annotated[str | None, _text("JSON", "A conjugate prior, default or none.")] = None,
    sequences: Annotated[str | None, _text("COLUMN", "Ids of several series in time.")] = None,
    time: Annotated[
        str | None, _text("COLUMN", "Dates or step numbers. By default, the one column of dates.")
    ] = None,
    lags: Annotated[
        int | None, _text("N", "For switching: the response's last values, as predictors.")
    ] = None,
    initial: Annotated[
        str | None,
        _text("NAME", "The first state: estimated or stationary, or JSON for state-space."),
    ] = None,
    start_covariates: Annotated[
        str | None, _text("A,B", "Columns on which a chain's first state depends.")
    ] = None,
    n_mix: Annotated[int | None, _text("N", "For hmm: the components in each state.")] = None,
    dynamics: Annotated[
        str | None, _text("NAME", "For state-space: stationary or random-walk.")
    ] = None,
    order: Annotated[
        int | None, _text("N", "For state-space: the order of the state's autoregression.")
    ] = None,
    drift: Annotated[bool, typer.Option("--drift", help="For state-space: add a drift.")] = False,
    noise_type: Annotated[
        str | None, _text("TYPE", "For state-space: diag, spherical, full or none.")
    ] = None,
    rotation: Annotated[
        str | None, _text("NAME", "Of factors: varimax, quartimax, promax or oblimin.")
    ] = None,
    loss: Annotated[str | None, _text("NAME", "For nmf: squared, kl or is.")] = None,
    criterion: Annotated[
        str | None, _text("NAME", "To choose by: bic, icl, aic, held_out, or for factors parallel.")
    ] = None,
    bootstrap_test: Annotated[
        bool, typer.Option("--bootstrap-test", help="Test each number against one fewer.")
    ] = False,
    seed: Seed = None,
    threads: Threads = None,
    scheduler: Annotated[
        str | None, _text("ADDRESS", "Of a Dask cluster whose workers can read the file.")
    ] = None,
    checkpoint: Annotated[
        Path | None, _text("FILE", "From which the same command resumes, if it is stopped.")
    ] = None,
    errors: Annotated[
        str | None,
        _text(
            "METHOD",
            "information, profile, sandwich, bootstrap or none. By default, if quick, the first, "
            "or for sampling weights the sandwich.",
        ),
    ] = None,
    decimal: Decimal = None,
    separator: Separator = None,
    encoding: Encoding = None,
    header: HeaderLine = None,
    sheet: Worksheet = None,
    missing: Missing = None,
    drop_incomplete: DropIncomplete = False,
    json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    plot: Annotated[Path | None, _text("FILE", "Save a picture: .png, .svg or .pdf.")] = None,
    save: Annotated[
        Path | None, _text("FILE", "Save the model as a ZIP file, for the other commands.")
    ] = None,
    output: Output = None,
    report: Annotated[Path | None, _text("FILE", "Write an HTML page to hand on.")] = None,
    tables: Annotated[Path | None, _text("FILE", "Write every table to an .xlsx file.")] = None,
) -> None:
    """Fit a mixture, a model of steps in time, factors or parts.

    \b
    Examples:
      latentia fit survey.xlsx --report report.html --output labelled.xlsx
      latentia fit heights.csv --columns height_cm -k 2 --plot heights.png
      latentia fit flowers.csv -k 1:6 --covariance all --json
      latentia fit patients.csv --columns age,smoker --family visits=poisson --weights n
      latentia fit sales.csv --response revenue --columns price -k 2 --covariates region
      latentia fit visits.csv --response score --columns age --subjects id --random intercept,age
      latentia fit visits.csv --model hmm --sequences patient -k 3
      latentia fit rates.csv --model switching --response rate --lags 1 --time date -k 2
      latentia fit river.csv --model state-space --dynamics random-walk -k 1 --save river.latentia
      latentia fit survey.csv --model factor --rotation varimax
    """
    converted: dict[str, Any] = {
        "checkpoint": checkpoint,
        "family": family or [],
        "missing": missing or [],
        "plot": plot,
        "save": save,
    }
    converted |= {"output": output, "report": report, "tables": tables, "joint": joint or []}
    with _one_message():
        converged = run_fit(Request(**context.params | converted))
    raise typer.Exit(0 if converged else FIT_FAILED)


def _job(context: typer.Context, file: str, output: Path | None) -> Job:
    options = context.params
    return Job(Path(options["model"]), file, output, layout_of(options), options)


@app.command()
def predict(
    context: typer.Context,
    model: SavedModel,
    file: File,
    output: Output = None,
    threads: Threads = None,
    decimal: Decimal = None,
    separator: Separator = None,
    encoding: Encoding = None,
    header: HeaderLine = None,
    sheet: Worksheet = None,
    missing: Missing = None,
    drop_incomplete: DropIncomplete = False,
) -> None:
    """Add each row's group and probabilities, or its factors, to a copy of a file.

    \b
    Example:
      latentia predict people.latentia new.csv --output labelled.csv
    """
    with _one_message():
        run_predict(_job(context, file, output))


@app.command()
def impute(
    context: typer.Context,
    model: SavedModel,
    file: File,
    output: Output = None,
    draw: Annotated[bool, typer.Option("--draw", help="Random values, in place of means.")] = False,
    seed: Seed = None,
    threads: Threads = None,
    decimal: Decimal = None,
    separator: Separator = None,
    encoding: Encoding = None,
    header: HeaderLine = None,
    sheet: Worksheet = None,
    missing: Missing = None,
    drop_incomplete: DropIncomplete = False,
) -> None:
    """Fill the missing cells in a copy of a file.

    \b
    Example:
      latentia impute people.latentia people.csv --output filled.csv
    """
    with _one_message():
        run_impute(_job(context, file, output), draw, seed)


@app.command()
def sample(
    context: typer.Context,
    model: SavedModel,
    n: Annotated[int, typer.Option("-n", min=1, help="The number of rows.")] = 1000,
    given: Annotated[
        str | None, _text("FILE", "Draw for each of its rows' predictors or covariates.")
    ] = None,
    output: Output = None,
    seed: Seed = None,
    decimal: Decimal = None,
    separator: Separator = None,
    encoding: Encoding = None,
    header: HeaderLine = None,
    sheet: Worksheet = None,
    missing: Missing = None,
    drop_incomplete: DropIncomplete = False,
) -> None:
    """Draw new rows from a model.

    \b
    Examples:
      latentia sample people.latentia -n 1000 --output invented.csv
      latentia sample sales.latentia --given prices.csv
    """
    with _one_message():
        if given is None:
            run_sample(model, n, output, seed)
        else:
            run_sample_given(_job(context, given, output), seed)


@app.command()
def forecast(
    context: typer.Context,
    model: SavedModel,
    file: File,
    n: Annotated[
        int | None,
        typer.Option("-n", min=1, help="The steps ahead. By default 1, or all those of --future."),
    ] = None,
    level: Annotated[float, _text("P", "The coverage of the intervals.")] = 0.95,
    future: Annotated[
        str | None, _text("FILE", "Any predictors and covariates, with a row for each step ahead.")
    ] = None,
    output: Output = None,
    plot: Annotated[Path | None, _text("FILE", "Save a picture: .png, .svg or .pdf.")] = None,
    threads: Threads = None,
    decimal: Decimal = None,
    separator: Separator = None,
    encoding: Encoding = None,
    header: HeaderLine = None,
    sheet: Worksheet = None,
    missing: Missing = None,
) -> None:
    """Predict the steps after the end of a file, with intervals.

    \b
    Example:
      latentia forecast river.latentia river.csv -n 12 --plot ahead.png
    """
    with _one_message():
        run_forecast(_job(context, file, output), n, level, future, plot)


@app.command()
def explain(
    context: typer.Context,
    file: Annotated[
        str,
        typer.Argument(
            metavar="FILE", help="One file, - for standard input, or numbers in quotes."
        ),
    ],
    report: Annotated[Path, typer.Option(metavar="FILE", help="The HTML page to write.")],
    k: Groups = 2,
    columns: Columns = None,
    decimal: Decimal = None,
    separator: Separator = None,
    encoding: Encoding = None,
    header: HeaderLine = None,
    sheet: Worksheet = None,
    missing: Missing = None,
) -> None:
    """Write a page that shows how EM works, on one column of your own data.

    \b
    Example:
      latentia explain heights.csv --columns height_cm -k 2 --report em.html
    """
    with _one_message():
        run_explain(file, k, columns, layout_of(context.params), report)


@cache
def _warn_once(message: str) -> None:
    """A job may look at the same rows several times."""
    print(f"Warning: {message}", file=sys.stderr)


def _ignore_os_errors(found: Any) -> None:
    if not isinstance(found.exc_value, OSError):
        sys.__unraisablehook__(found)


def run() -> None:
    # The libraries make so many lasting objects that searching them is much of a small job.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    # Without a buffer, as under PYTHONUNBUFFERED, a write that a full disk cuts short is no error.
    sys.stdout = open(1, "w", -1, sys.stdout.encoding, "backslashreplace", closefd=False)  # noqa: SIM115
    # A library that could not write fails again as it cleans up, after the user has been told.
    sys.unraisablehook = _ignore_os_errors
    warnings.showwarning = lambda message, *_, **__: _warn_once(str(message))
    # Python's own way out removes drafts and parsed rows, which the default action would leave.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    app(prog_name="latentia")
