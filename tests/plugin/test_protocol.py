from scripts import write_protocol


def test_the_pages_types_are_those_of_python():
    written = write_protocol.TARGET.read_text(encoding="utf-8")
    assert written == write_protocol.typescript(), "Run `python -m scripts.write_protocol`."
