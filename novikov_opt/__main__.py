"""`python -m novikov_opt` is the `novikov-opt` command."""

from novikov_opt.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
