"""Every parameter of a build, validated."""

from tegva.recipe.model import Recipe

__all__ = ["Recipe"]
