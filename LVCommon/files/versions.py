"""The version check that every stored format passes."""

from LVCommon.errors import InputError


def check_version(name: str, version: object, newest: int) -> None:
    """Refuse the stored thing `name` unless its format `version` is one from 1 to `newest`."""
    if not isinstance(version, int) or version < 1:
        raise InputError(f"{name} has no format version, so LVMotion did not write it or it is damaged.")
    if version > newest:
        raise InputError(
            f"{name} has format version {version}, but this LVMotion reads up to {newest}. Update LVMotion."
        )
