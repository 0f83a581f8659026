"""`python -m tegva` is the `tegva` command."""

from tegva.cli import main

if __name__ == "__main__":
    main()
