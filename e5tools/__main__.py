"""`python -m e5tools` is `e5dump`."""

from e5tools.cli import main

if __name__ == "__main__":
    main()
