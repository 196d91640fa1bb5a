import os

import pytest

from tests.helpers import ROOT
from tests.servers import PASSWORD, postgres, postgres_programs


def needs(present, name):
    if not present:
        assert not os.environ.get("CI"), f"CI must have {name}"
        pytest.skip(f"needs {name}")


@pytest.fixture
def database():
    needs(postgres_programs(), "PostgreSQL")
    with postgres(PASSWORD) as uri:
        yield uri


@pytest.fixture(scope="session")
def oldest():
    """The programs of the environment that has the oldest allowed release of each library."""
    programs = ROOT / ".venv-oldest" / "bin"
    needs(programs.is_dir(), ".venv-oldest, which .ci/run builds")
    return programs
