"""rlmc guide"""

import argparse

from rlmc.cli.main import COMPLETE


def declare(parser: argparse.ArgumentParser) -> None:
    pass


def execute(args: argparse.Namespace) -> int:
    from rlmc.root.guide import PROGRAM_GUIDE

    print(PROGRAM_GUIDE)
    return COMPLETE
