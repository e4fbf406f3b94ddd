"""The command line, which parses and delegates."""

from mspp_dask.cli.exits import run_and_exit
from mspp_dask.cli.parser import mspp


def main() -> None:
    run_and_exit(mspp)
