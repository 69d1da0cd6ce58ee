"""derive generate"""

from typing import Any

import click

from derive.cli.options import model_options, time_option


@click.command("generate")
@click.argument("model")
@click.option("-o", "--output", metavar="FILE.py", help="Where to write the module. By default it is printed.")
@time_option
@model_options
def command(model: str, output: str | None, **options: Any) -> None:
    """Write one standalone module with a model's law, moments and simulator.

    MODEL is a library name or a path. The module needs only NumPy and Numba.
    """
    from derive.codegen import generate

    text = generate(model, output, **options)
    click.echo(text if output is None else f"wrote {output}\n", nl=False)
