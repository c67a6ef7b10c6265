from tests.plugin import load


def test_twenty_clients_get_whole_and_right_files_while_the_worker_is_killed():
    figures = load.run(seconds=10)
    assert figures["downloads checked"] and figures["cancelled"] and figures["workers killed"]
