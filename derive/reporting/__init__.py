"""All that a user reads of a derivation or an audit: records become a `Document`, and a format writes it.

Nothing here solves, audits, simulates or fits. `derive.report` and the library's exhibits do that first.
"""

from derive.reporting.derivations import as_json, latex, terminal
from derive.reporting.writing import notebook

__all__ = ["as_json", "latex", "notebook", "terminal"]
