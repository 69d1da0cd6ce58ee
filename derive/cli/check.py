"""derive check"""

from typing import Any

import click

from derive.cli.options import model_options, names, time_option


@click.command("check")
@click.argument("claims", nargs=-1, required=True)
@click.option("--json", "as_json", is_flag=True, help='Print {"claims": [...]} in place of text.')
@click.option("--only", multiple=True, metavar="ID", help="Check only this claim. May be repeated.")
@click.option("--time-limit", type=float, metavar="SECONDS", help="For each claim.  [default: 20]")
@click.option("-v", "--verbose", is_flag=True, help="Also explain the claims that hold.")
@click.option("--model", metavar="MODEL", help="Read CLAIMS as statements about this model. The options below need it.")
@click.option("--integer", multiple=True, metavar="NAMES", callback=names, help="Free variables, from 0 up.")
@click.option("--real", multiple=True, metavar="NAMES", callback=names, help="Free variables, positive.")
@click.option("--assume", multiple=True, metavar="CONDITION", help="An assumption. May be repeated.")
@time_option
@model_options
def command(
    claims: tuple[str, ...],
    as_json: bool,
    only: tuple[str, ...],
    time_limit: float,
    verbose: bool,
    model: str | None,
    **options: Any,
) -> None:
    """Prove, confirm or refute claims.

    Each of CLAIMS is a claims file or the name of a library model; or with --model, a statement such as "fano > 1",
    or a line that derive solve prints. Counts such as n, and points such as z, are free.
    The exit status is 0 if every verdict is as expected, 1 if one is not or is
    undecided, and 2 for bad input.
    """
    if model is None and any(options.values()):
        raise click.UsageError("a model's options need --model; a claims file has keys for them")
    if model is not None and only:
        raise click.UsageError("--only chooses among the claims of a file, and cannot stand with --model")
    import json

    from derive.audit import check, check_statements
    from derive.model.request import ModelRequest
    from derive.reporting import audits as output

    integers, reals, assume = [options.pop(key) or () for key in ("integer", "real", "assume")]
    audits = []
    for source in claims if model is None else [model]:
        if model is None:
            audits.append(check(source, only=only, time_limit=time_limit))
        else:
            request = ModelRequest.of(source, **options)
            audits.append(check_statements(request, claims, integers, reals, assume, time_limit))
        if not as_json:
            click.echo(("\n" if len(audits) > 1 else "") + output.as_text(audits[-1], verbose))
    if as_json:
        click.echo(json.dumps(output.as_json(audits), indent=2))
    if not all(audit.passed for audit in audits):
        raise SystemExit(1)
