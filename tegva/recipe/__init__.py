"""Recipes, which hold every parameter of a build: loading, validating, comparing and writing them."""

from tegva.recipe.comparing import changed_settings, differences, identifying_settings
from tegva.recipe.loading import load_recipe, parse_overrides
from tegva.recipe.model import Recipe
from tegva.recipe.writing import recipe_options, recipe_text

__all__ = [
    "Recipe",
    "changed_settings",
    "differences",
    "identifying_settings",
    "load_recipe",
    "parse_overrides",
    "recipe_options",
    "recipe_text",
]
