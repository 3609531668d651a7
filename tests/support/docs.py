"""The manual's examples, so that tests can run them."""

from tests.support.command_line import ROOT


def example(heading):
    """The first Python block under that heading of the contributors' guide."""
    section = (ROOT / "docs" / "extending.md").read_text("utf-8").partition(f"\n## {heading}\n")[2]
    return section.partition("```python\n")[2].partition("```")[0]
