"""Turning a build's raw tables into the arrays and tables that users read."""
