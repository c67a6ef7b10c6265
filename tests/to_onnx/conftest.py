from tests.support.drafts import checked_passes  # noqa: F401 - a fixture
