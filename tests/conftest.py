import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def corpus():
    """The folder of real models, clips and photos."""
    folder = os.environ.get("TERCEL_CORPUS")
    if not folder or not Path(folder).is_dir():
        pytest.skip("needs the corpus: set TERCEL_CORPUS")
    return Path(folder)
