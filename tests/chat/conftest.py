from tests.store.conftest import in_scratch_folder  # noqa: F401 (a fixture)
