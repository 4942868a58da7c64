"""`python -m netgame` runs the command line."""

from netgame.cli.main import main

main()
