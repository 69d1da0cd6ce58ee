"""One HTML file that needs no network and no script: MathML for formulas, inline SVG for figures."""

import re
from html import escape
from pathlib import Path
from xml.etree import ElementTree

from latex2mathml.converter import convert

from derive.files import BANNER, one_line, printable
from derive.reporting import document as doc
from derive.reporting.document import Block, Document, Inline, Text


def as_html(document: Document) -> str:
    style = Path(__file__).with_name("report.css").read_text(encoding="utf-8")
    head = [
        "<!DOCTYPE html>",
        f"<!-- {BANNER} -->",
        '<html lang="en">',
        '<head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{_escaped(document.title)}</title>",
        f"<style>\n{style}</style></head>",
    ]
    body = _blocks((doc.Heading(document.title, 1), *document.blocks))
    return "\n".join([*head, "<body><main>", body, "</main></body></html>"]) + "\n"


def _escaped(text: str) -> str:
    return escape(one_line(text))


def mathml(latex: str, displayed: bool = False) -> str:
    """The converter passes on what it does not know, so its output is checked. A failure is shown as LaTeX."""
    # It would print the backslash of an escaped underscore in text, and set a lone upright letter in italics.
    prepared = re.sub(r"\\(?:mathrm|text)\{([^{}]*)\}", lambda word: rf"\text{{{word[1]}}}".replace(r"\_", "_"), latex)
    prepared = prepared.replace(r"\lim_", r"\lim\limits_") if displayed else prepared
    # A mathematics font draws the prime raised already.
    prepared = re.sub(r"\^\{((?:\\prime)+)\}", lambda primes: rf"\text{{{'′' * primes[1].count('prime')}}}", prepared)
    markup = re.sub("<math[^>]*>", "<math>", convert(prepared, display="block" if displayed else "inline"))
    # Browsers space an operator rightly only beside an identifier, and set a slash wide.
    markup = re.sub(r"<mtext>(\w\w+)</mtext>|<mo>(&#x02205;|&#x0221E;)</mo>", r"<mi>\1\2</mi>", markup)
    markup = markup.replace("<mo>&#x0002F;", '<mo lspace="0" rspace="0">&#x0002F;')
    markup = markup.replace("&#x00028;</mo><mo>&#x02212;", '&#x00028;</mo><mo form="prefix">&#x02212;')
    try:
        understood = "\\" not in "".join(ElementTree.fromstring(markup).itertext())
    except ElementTree.ParseError:
        understood = False
    return markup if understood else f'<code class="latex">{escape(latex)}</code>'


def _inline(part: Inline) -> str:
    match part:
        case doc.Math(_, latex):
            return mathml(latex)
        case doc.Code(text):
            return f"<code>{_escaped(text)}</code>"
        case doc.Strong(text):
            return f"<strong>{_escaped(text)}</strong>"
    return _escaped(part)


def _text(text: Text) -> str:
    # A browser would break the line between a formula and its punctuation.
    return re.sub(
        r"<math>(?:(?!<math>).)*?</math>[.,;:]", r'<span class="kept">\g<0></span>', "".join(map(_inline, text))
    )


def _blocks(blocks: tuple[Block, ...]) -> str:
    return "\n".join(map(_block, blocks))


def _block(block: Block) -> str:
    match block:
        case doc.Heading(text, level):
            return f"<h{level}>{_escaped(text)}</h{level}>"
        case doc.Paragraph(text):
            return f"<p>{_text(text)}</p>"
        case doc.Display():
            # MathML cannot align lines, so a grid does. The empty group gives a leading sign its spacing.
            lines = (
                f"<span>{mathml(left, True) if left else ''}</span><span>{mathml('{}' + right, True)}</span>"
                f"<span>{label}</span>"
                for (left, right), label in zip(block.lines, block.labels, strict=True)
            )
            return '<div class="display">' + "\n".join(lines) + "</div>"
        case doc.Listing(text):
            return f"<pre>{escape(printable(text))}</pre>"
        case doc.Table(header, rows):
            top = "".join(f"<th>{_text(cell)}</th>" for cell in header)
            body = "\n".join(f"<tr>{''.join(f'<td>{_text(cell)}</td>' for cell in row)}</tr>" for row in rows)
            return f'<div class="table"><table>\n<tr>{top}</tr>\n{body}\n</table></div>'
        case doc.Figure(_, caption, svg):
            drawing = re.sub(r' xmlns(:xlink)?="[^"]*"', "", svg[svg.index("<svg") :])
            return f"<figure>{drawing}<figcaption>{_text(caption)}</figcaption></figure>"
        case doc.Folded(summary, blocks):
            return f"<details><summary>{_escaped(summary)}</summary>\n{_blocks(blocks)}\n</details>"
