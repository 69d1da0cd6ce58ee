"""Users' text without the characters that XML forbids or that a terminal would obey."""

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """With a space for each such character. Tabs and line feeds stay."""
    return _UNPRINTABLE.sub(" ", text)


def clean_labels(figure: "Figure") -> None:
    """Call this before saving: Matplotlib copies each label into an SVG as it is."""
    from matplotlib.text import Text

    for label in figure.findobj(Text):
        label.set_text(printable(label.get_text()).replace("\t", " "))
