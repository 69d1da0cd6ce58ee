"""Claims about a model, each proved, confirmed, refuted or left undecided."""

from derive.audit.checking import check, check_statements
from derive.audit.records import Audit, Result

__all__ = ["Audit", "Result", "check", "check_statements"]
