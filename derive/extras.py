"""The libraries of the optional extras."""

import importlib
from typing import Any

from derive.errors import Unsupported

_PACKAGES = {"libsbml": "python-libsbml"}


def require(library: str, extra: str = "data") -> Any:
    try:
        return importlib.import_module(library)
    except ImportError as error:
        package = _PACKAGES.get(library, library)
        raise Unsupported(
            f"this needs {package}: install the extra [{extra}], or run  pip install {package}"
        ) from error
