"""derive check"""

import click


@click.command("check")
@click.argument("claims", nargs=-1, required=True)
@click.option("--json", "as_json", is_flag=True, help='Print {"claims": [...]} in place of text.')
@click.option("--only", multiple=True, metavar="ID", help="Check only this claim. May be repeated.")
@click.option("--time-limit", type=float, metavar="SECONDS", help="For each claim.  [default: 20]")
@click.option("-v", "--verbose", is_flag=True, help="Also explain the claims that hold.")
def command(claims: tuple[str, ...], as_json: bool, only: tuple[str, ...], time_limit: float, verbose: bool) -> None:
    """Prove, confirm or refute the claims in files.

    Each of CLAIMS is a claims file or the name of a library model. The exit status is 0 if every verdict is as
    expected, 1 if one is not or is undecided, and 2 for bad input.
    """
    import json

    from rich.console import Console

    from derive.audit import check
    from derive.reporting import audits as output

    audits = []
    for source in claims:
        with Console(stderr=True).status("Checking"):
            audits.append(check(source, only=only, time_limit=time_limit))
        if not as_json:
            click.echo(("\n" if len(audits) > 1 else "") + output.as_text(audits[-1], verbose))
    if as_json:
        click.echo(json.dumps(output.as_json(audits), indent=2))
    if not all(audit.passed for audit in audits):
        raise SystemExit(1)
