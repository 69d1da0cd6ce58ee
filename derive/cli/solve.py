"""derive solve"""

import sys
from typing import Any

import click

from derive.cli.options import model_options, time_option


@click.command("solve")
@click.argument("model")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("--latex", is_flag=True, help="Print a whole LaTeX document.")
@click.option("--claims", is_flag=True, help="Print a claims file that holds each result.")
@click.option("--numbers/--no-numbers", default=None, help="Number the equations.  [default: on a terminal]")
@time_option
@model_options
def command(model: str, as_json: bool, latex: bool, claims: bool, numbers: bool | None, **options: Any) -> None:
    """Print a model's derivation.

    MODEL is a library name or a path.
    """
    if as_json + latex + claims > 1:
        raise click.UsageError("choose one of --json, --latex and --claims")
    import json

    from derive import reporting
    from derive.pipeline import solve

    derivation = solve(model, **options)
    if as_json:
        click.echo(json.dumps(reporting.as_json(derivation), indent=2))
    elif claims:
        from derive.audit.statements import claims_text

        click.echo(claims_text(derivation), nl=False)
    elif latex:
        click.echo(reporting.latex(derivation), nl=False)
    else:
        click.echo(reporting.terminal(derivation, sys.stdout.isatty() if numbers is None else numbers), nl=False)
