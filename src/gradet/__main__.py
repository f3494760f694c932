"""`python -m gradet`."""

from gradet.cli import main

if __name__ == "__main__":
    main()
