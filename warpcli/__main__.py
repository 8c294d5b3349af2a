"""`python -m warpcli` is the `warp` command."""

from warpcli.cli import main

if __name__ == "__main__":
    main(prog_name="warp")
