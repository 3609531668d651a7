"""`python -m benchmarks NAME`: prints its figures last, and exits non-zero below its targets."""

import click

from benchmarks.conversion import conversion
from benchmarks.first_token.command import first_token
from benchmarks.recall import recall

click.Group(commands=[conversion, first_token, recall], help=__doc__)()
