"""derive convert"""

from typing import Any

import click

from derive.cli.options import model_options


@click.command("convert")
@click.argument("model")
@click.option("-o", "--output", metavar="FILE", required=True, help="Ends in .toml, .xml, .sbml or .ant.")
@model_options
def command(model: str, output: str, **options: Any) -> None:
    """Write a model as a model file, as SBML or as Antimony.

    MODEL is a library name or a path. Values given with --set become the file's values.
    """
    from derive.pipeline import convert

    written = convert(model, output, **options)
    click.echo(f"wrote {output}")
    unset = [parameter.name for parameter in written.parameters if parameter not in dict(written.values)]
    if unset and not output.lower().endswith(".toml"):
        click.echo(f"Other programs will read {', '.join(unset)} as 1; give values with --set.")
