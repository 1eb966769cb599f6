"""`tickline queue`"""

import argparse

from tickline._cli.asking import add_common_arguments, ask
from tickline._ranks.questions import QueueQuestion

add_arguments = add_common_arguments


def execute(arguments: argparse.Namespace) -> int:
    return ask(arguments, QueueQuestion(arguments.raw))
