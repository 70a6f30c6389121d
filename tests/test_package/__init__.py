"""Keeps this conanfile apart from the recipe, for mypy."""
