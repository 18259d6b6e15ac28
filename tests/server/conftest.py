import pytest

from tests.support import ROOT, on_python_path


@pytest.fixture(scope="session")
def faulty_plugins(tmp_path_factory):
    """The environment of a server that has the platform `parrot`, the backend `broken` and an app."""
    site = tmp_path_factory.mktemp("site")
    about = site / "faulty-1.dist-info"
    about.mkdir()
    (about / "METADATA").write_text("Name: faulty\nVersion: 1\n")
    (about / "entry_points.txt").write_text(
        "[socore.plugins]\nparrot = tests.server.faulty_platform\nbroken = tests.server.faulty_backend\n"
        "other = tests.server.other_dialect\n"
    )
    return on_python_path(site, ROOT)
