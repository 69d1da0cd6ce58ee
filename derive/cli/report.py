"""derive report"""

from typing import Any

import click

from derive.cli.options import model_options, time_option


@click.command("report")
@click.argument("source", metavar="MODEL-or-CLAIMS")
@click.option(
    "-o", "--output", required=True, metavar="FILE", help="FILE.md, FILE.tex, or FILE.html for one offline file."
)
@time_option
@model_options
def command(source: str, output: str, **options: Any) -> None:
    """Write the report of a model or of a claims file.

    A library model's name alone gives its whole report, with its claims.
    """
    from derive.reports import report

    report(source, output, **options)
    click.echo(f"wrote {output}", err=True)
