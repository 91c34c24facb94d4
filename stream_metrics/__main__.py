"""``python -m stream_metrics`` is the command."""

from ._cli.main import main

if __name__ == "__main__":
    main()
