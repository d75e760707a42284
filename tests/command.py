"""The command, run in this process."""

from typer.testing import CliRunner

from latentia.cli.main import app


def invoke(*arguments, **options):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False, **options)


def run(*arguments, code=0, **options):
    result = invoke(*arguments, **options)
    assert result.exit_code == code, result.stderr
    return result
