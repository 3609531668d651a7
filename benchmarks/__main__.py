"""`python -m benchmarks NAME`: prints its figures last, and exits non-zero below its targets."""

import click

from benchmarks.answers.command import answers
from benchmarks.answers.preferences import preferences
from benchmarks.conversion import conversion
from benchmarks.first_run import first_run
from benchmarks.first_token.command import first_token
from benchmarks.importing import importing
from benchmarks.pool import pool_sharing
from benchmarks.ranking import ranking
from benchmarks.reading.command import reading
from benchmarks.recall import recall
from benchmarks.recall_scale.command import recall_scale
from benchmarks.reflection import reflection
from benchmarks.replies import replies
from benchmarks.soak.command import soak
from benchmarks.start_up import start_up
from benchmarks.tools.command import tools
from benchmarks.training.command import training
from benchmarks.understanding.command import understanding
from benchmarks.understanding.comparisons import comparisons
from benchmarks.web import web

commands = [
    answers, comparisons, conversion, first_run, first_token, importing, pool_sharing, preferences, ranking, reading,
    recall, recall_scale, reflection, replies, soak, start_up, tools, training, understanding, web,
]  # fmt: skip
click.Group(commands=commands, help=__doc__)()
