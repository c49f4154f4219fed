"""What an experiment does with its data."""

from ..conf.errors import AcrelakeError
from . import field_summary
from .template import Run, Template

BUILT_IN = {template.name: template for template in (field_summary.TEMPLATE,)}

__all__ = ["Run", "Template", "find"]


def find(name: str) -> Template:
    if name not in BUILT_IN:
        raise AcrelakeError(f"There is no template `{name}`; the templates are {', '.join(sorted(BUILT_IN))}.")
    return BUILT_IN[name]
