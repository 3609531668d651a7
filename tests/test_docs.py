from docs.generate import pages


def test_the_reference_pages_are_current():
    for path, text in pages().items():
        assert path.read_text("utf-8") == text, "run `python -m docs.generate`"
