"""The libraries of the optional extra `[data]`."""

import importlib
from typing import Any

from derive.errors import Unsupported


def require(library: str) -> Any:
    try:
        return importlib.import_module(library)
    except ImportError as error:
        raise Unsupported(f"this needs {library}: install the extra [data], or run  pip install {library}") from error
