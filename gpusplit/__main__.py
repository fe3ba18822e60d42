"""``python -m gpusplit``."""

from gpusplit.cli import main

main()
