"""The manual's examples run, its commands parse, and its links lead somewhere."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from manual import assert_parses, blocks, command_lines, write_examples

from dumbbell.interface import Ack, Backlog, Connection, Packet
from dumbbell.scenario import Flow, Link, Scenario, built_in_scenarios

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p, "(?:python|toml)")], ids=lambda p: p.name
)
def test_examples_run(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    write_examples(page, tmp_path)
    done = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@each_page
def test_commands_parse(page):
    for words in command_lines(page):
        assert_parses(words)


@each_page
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_key_and_built_in_scenario_is_documented():
    page = (ROOT / "docs" / "scenarios.md").read_text()
    names = [*Scenario.model_fields, *Link.model_fields, *Flow.model_fields, *built_in_scenarios()]
    assert [name for name in names if f"`{name}`" not in page] == []


@pytest.mark.parametrize("record", [Connection, Ack, Backlog, Packet])
def test_every_field_that_a_hook_sees_is_in_the_manual(record):
    text = (ROOT / "docs/your-own-algorithm.md").read_text()
    assert [name for name in record.__annotations__ if f"`{name}`" not in text] == []


@each_page
def test_options_in_commands_are_separated_by_colons(page):
    assert not re.findall(r"\w:\w+=[^\s,:`]+,\w+=[\d.]\S*", page.read_text())
