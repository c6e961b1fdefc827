"""`python -m heartlatch`."""

from heartlatch.cli import main

if __name__ == "__main__":
    main()
