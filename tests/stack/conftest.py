import json

import pytest

from tests.support.fleet import swarm


class Home:
    def __init__(self, folder):
        self.folder = folder
        self.env = {"SWARM_HOME": str(folder)}

    def swarm(self, *arguments, env=None, **options):
        return swarm(*arguments, env=self.env | (env or {}), **options)

    def json(self, *arguments, **options):
        return json.loads(self.swarm(*arguments, "--json", **options).stdout)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        print(self.swarm("logs", check=False).stdout)
        self.swarm("down", "--delete-data")


@pytest.fixture
def home(tmp_path):
    with Home(tmp_path / "a home") as home:
        yield home
