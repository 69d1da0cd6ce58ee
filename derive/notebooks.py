"""How a notebook displays the records of the lower packages, which know nothing of reports."""

import sys

_RECORDS = (
    ("derive.model.records", "Model"),
    ("derive.master.equation", "MasterEquation"),
    ("derive.master.generating", "GeneratingSystem"),
)


def register_displays() -> None:
    """Nothing is imported, and nothing happens outside IPython."""
    shell = sys.modules["IPython"].get_ipython() if hasattr(sys.modules.get("IPython"), "get_ipython") else None
    if shell is not None:
        for module, name in _RECORDS:
            shell.display_formatter.formatters["text/markdown"].for_type_by_name(module, name, _as_markdown)


def _as_markdown(record: object) -> str:
    from derive.reporting.records import record_as_markdown

    return record_as_markdown(record)
