"""Make a build: plan it, simulate its parts, assemble the derived files. Every phase can resume."""
