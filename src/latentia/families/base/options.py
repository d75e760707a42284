"""The base of the classes by which users give a family its options, such as `lt.StudentT`."""

from dataclasses import dataclass
from typing import ClassVar


@dataclass(frozen=True)
class FamilyOptions:
    """Its fields that are not None become the `options` of the family's `Emission`."""

    name: ClassVar[str]
    """That of the family's module."""

    @property
    def extra_columns(self) -> tuple[str, ...]:
        """Columns that the family reads but does not model. They follow its own."""
        return ()
