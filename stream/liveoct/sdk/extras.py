"""Libraries that are not part of a bare install."""

from importlib import import_module

from liveoct.model.errors import InputError


def require_extra(extra: str, module: str, needed_by: object) -> None:
    """Raise `InputError`, with the way to install liveoct's `extra`, unless its `module` can be imported."""
    try:
        import_module(module)
    except ImportError as error:
        remedy = f"install the extra liveoct[{extra}], with pip install '.[{extra}]' in liveoct's folder"
        raise InputError(f"{needed_by} needs {module} ({error}); {remedy}") from None
