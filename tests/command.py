"""The command, run in this process."""

from typer.testing import CliRunner

from latentia.cli.main import app


def run(*arguments, code=0, **options):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False, **options)
    assert result.exit_code == code, result.stderr
    return result
