"""`python -m benchmarks NAME`: prints its figures last, and exits non-zero below its targets."""

import click

from benchmarks.conversion import conversion
from benchmarks.first_token.command import first_token
from benchmarks.recall import recall
from benchmarks.recall_scale.command import recall_scale

click.Group(commands=[conversion, first_token, recall, recall_scale], help=__doc__)()
