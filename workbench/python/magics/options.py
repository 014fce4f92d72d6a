"""Reading the first line of a magic, which names a variable and gives options."""

import keyword
import shlex
from argparse import ArgumentParser, Namespace

from IPython.core.error import UsageError


def read_options(parser: ArgumentParser, line: str, example: str) -> Namespace:
    try:
        options = parser.parse_args(shlex.split(line, comments=True))
    except (ValueError, UsageError) as error:
        raise with_usage(error, parser) from None
    if not options.name.isidentifier() or keyword.iskeyword(options.name):
        raise UsageError(f"{options.name!r} cannot name a variable. Write `{example}`.")
    return options


def with_usage(error: Exception, parser: ArgumentParser) -> UsageError:
    return UsageError(f"{error}\n{parser.format_usage().strip()}")
