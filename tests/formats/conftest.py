import json

import pytest

import tickline


@pytest.fixture
def load(tmp_path):
    """Loads bytes or text as they are, and anything else as JSON."""

    def load(content):
        if not isinstance(content, bytes | str):
            content = json.dumps(content)
        path = tmp_path / "input.json"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return tickline.load(path)

    return load
