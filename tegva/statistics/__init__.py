"""Figures that describe a built dataset, their intervals, and their agreement with the published ones."""
