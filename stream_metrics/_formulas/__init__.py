"""Pure functions of counts."""

# Importing the formulas fills the catalogue.
from . import overall, per_class

__all__ = ["overall", "per_class"]
