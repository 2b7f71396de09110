"""``python -m difsim``."""

from difsim.cli import main

if __name__ == "__main__":
    main()
