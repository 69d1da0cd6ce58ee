"""derive regenerate"""

import click


@click.command("regenerate")
@click.option("--out", default=".", metavar="DIR", type=click.Path(file_okay=False), help="By default, this folder.")
@click.option("--check", is_flag=True, help="Write nothing; fail on any difference in code, text or a figure's data.")
def command(out: str, check: bool) -> None:
    """Derive and audit the library; write generated/ and reports/."""
    from derive.library.regeneration import regenerate
    from derive.library.reports import UnexpectedVerdict

    def show(step: str, done: int, total: int) -> None:
        click.echo(f"[{done + 1:>{len(str(total))}}/{total}] {step}", err=True)

    try:
        found = regenerate(out, check=check, progress=show)
    except UnexpectedVerdict as error:
        click.echo(f"Nothing was written: {error}", err=True)
        raise SystemExit(1) from None
    if check and found:
        click.echo("\n".join(found))
        click.echo(f"{len(found)} file(s) differ; run derive regenerate", err=True)
        raise SystemExit(1)
    changed = f"{len(found)} file(s) changed; start at {out}/reports/README.md"
    click.echo(changed if found else "Everything is up to date.")
