"""Drives a simulated fabric from pytest, through the madbind command: pytest test_fabric.py"""

import json
import subprocess
import uuid
from collections.abc import Iterator

import pytest


class Fabric:
    def __init__(self) -> None:
        self.name = f"test-{uuid.uuid4()}"

    def run(self, *command: str) -> str:
        """Runs a program on the fabric, and returns its output. Any exit code but 0 fails the test."""
        attached = ["madbind", "run", "--attach", self.name, "--", *command]
        return subprocess.run(attached, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.fixture
def fabric() -> Iterator[Fabric]:
    made = Fabric()
    command = ["madbind", "sim", "--name", made.name, "--fabric", "fat-tree:36", "--sm"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout is not None and server.stdout.readline() == "ready\n"
            yield made
            assert json.loads(made.run("madbind", "status", "--json"))["violations"] == []
        finally:
            server.terminate()


def test_the_sm_routes_around_a_lost_spine(fabric: Fabric) -> None:
    fabric.run("madbind", "fault", "unlink", "spine1")
    fabric.run("madbind", "wait")
    assert json.loads(fabric.run("madbind", "audit", "--json"))["findings"] == []
