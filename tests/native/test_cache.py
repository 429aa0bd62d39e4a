"""The compile cache: what later processes reuse, and whose files they trust."""

import os
import subprocess
import sys

import pytest

from dumbbell.native import background, compiler, loader
from dumbbell.native.entry import Entry

MAIN = """
import sys
import callee
from dumbbell.native import loader
from dumbbell.native.entry import Entry

def answer(x):
    return callee.scale(x) + 1

print(loader.load("test", {"answer": Entry(answer, (int,), int)}).function("answer")(10))
print("numba" in sys.modules)
"""
CALLEE = "FACTOR = 2\ndef scale(x):\n    return FACTOR * x\n"


@pytest.fixture
def program(tmp_path):
    (tmp_path / "main.py").write_text(MAIN)
    (tmp_path / "callee.py").write_text(CALLEE)
    return tmp_path


def start(program, cache="cache"):
    env = {**os.environ, "DUMBBELL_CACHE": str(program / cache)}
    command = [sys.executable, "-B", program / "main.py"]
    return subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True)


def output(process):
    return process.communicate(timeout=300)[0].split()


def test_a_warm_start_skips_numba_and_an_edit_to_a_callee_takes_effect(program):
    assert output(start(program)) == ["21", "True"]
    assert output(start(program)) == ["21", "False"]
    (program / "callee.py").write_text(CALLEE.replace("2", "3"))
    assert output(start(program)) == ["31", "True"]
    (program / "callee.py").write_text(CALLEE.replace("*", "+"))
    assert output(start(program)) == ["13", "True"]


@pytest.mark.slow
def test_eight_first_runs_together_all_work_and_a_damaged_cache_heals(program):
    processes = [start(program) for _ in range(8)]
    assert [output(process)[0] for process in processes] == ["21"] * 8
    (stored,) = (program / "cache").iterdir()
    whole = stored.read_bytes()
    for damaged in (b"", whole[:-40] + bytes(39) + b"x"):
        stored.write_bytes(damaged)
        assert output(start(program)) == ["21", "True"]
    assert output(start(program)) == ["21", "False"]


def test_a_cache_that_cannot_be_written_only_costs_time(program):
    assert output(start(program, cache="main.py/cache")) == ["21", "True"]


@pytest.mark.slow
def test_a_second_process_compiles_no_built_in():
    script = """
import sys, dumbbell
from dumbbell.runtime import catalog
for kind in catalog.KINDS:
    for name in catalog.built_in(kind):
        dumbbell.run(duration="1ms", **{kind: name})
print("numba" in sys.modules)
"""
    runs = [subprocess.check_output([sys.executable, "-c", script], text=True) for _ in range(2)]
    assert runs[1] == "False\n"


STRANGER = 54321


def double(x):
    return 2 * x


@pytest.fixture
def compiles(monkeypatch, tmp_path):
    """Load as a new process would, and say whether that took the compiler."""
    entries = {"double": Entry(double, (int,), int)}
    built, calls = compiler.compile_entries(entries, checked=False), []
    monkeypatch.setattr(compiler, "compile_entries", lambda *_, **__: calls.append(1) or built)
    monkeypatch.setenv("DUMBBELL_CACHE", str(tmp_path / "cache"))

    def load():
        calls.clear()
        monkeypatch.setattr(loader, "_loaded", {})
        assert loader.load("test", entries).function("double")(4) == 8
        return bool(calls)

    return load


def give_away(path):
    try:
        os.chown(path, STRANGER, STRANGER)
    except OSError:
        pytest.skip("only root can give a file to another user")


@pytest.mark.parametrize("has_geteuid", [True, False])
@pytest.mark.parametrize("part", ["folder", "file"])
@pytest.mark.parametrize("mode", [0o770, 0o707, 0o1777, None])
def test_code_that_another_user_owns_or_can_write_is_compiled_afresh(
    compiles, monkeypatch, tmp_path, has_geteuid, part, mode
):
    if not has_geteuid:
        monkeypatch.delattr(os, "geteuid")
    assert [compiles(), compiles()] == [True, False]
    (stored,) = (tmp_path / "cache").iterdir()
    exposed = stored if part == "file" else stored.parent
    exposed.chmod(mode) if mode else give_away(exposed)
    assert compiles()
    assert compiles() == (part == "folder")  # a file is replaced by a private one


def test_a_full_cache_is_named(compiles, monkeypatch, caplog):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(loader, "_write", full)
    with caplog.at_level("INFO", "dumbbell"):
        assert compiles()
    assert f"{loader.cache_folder()}: No space left on device" in caplog.text


def test_a_generous_umask_still_gives_a_cache_that_is_used(compiles):
    usual = os.umask(0)
    try:
        assert [compiles(), compiles()] == [True, False]
    finally:
        os.umask(usual)


def test_the_default_folder_is_made_private(compiles, monkeypatch, tmp_path):
    monkeypatch.delenv("DUMBBELL_CACHE")
    monkeypatch.setattr(loader.platformdirs, "user_cache_dir", lambda _: str(tmp_path))
    tmp_path.chmod(0o775)
    assert [compiles(), compiles()] == [True, False]
    assert tmp_path.stat().st_mode & 0o777 == 0o700


def test_root_leaves_no_cache_in_another_user_s_home(compiles, tmp_path):
    give_away(tmp_path)
    assert compiles()
    assert not list(tmp_path.iterdir())


def test_a_library_is_compiled_here_if_the_other_process_fails(monkeypatch, tmp_path):
    monkeypatch.setenv("DUMBBELL_CACHE", str(tmp_path))
    monkeypatch.setattr(loader, "_loaded", {})
    monkeypatch.setattr(loader, "_compiling", {})
    monkeypatch.setattr(background, "cores", lambda: 2)
    entries = {"double": Entry(double, (int,), int)}
    assert loader.compile_elsewhere(double, entries)  # a call that fails, for want of an argument
    assert loader.load("test", entries).function("double")(4) == 8
    monkeypatch.setattr(loader, "_compiling", {})
    assert not loader.compile_elsewhere(double, entries)


@pytest.mark.slow
def test_a_first_run_leaves_the_support_library_to_another_process(tmp_path):
    script = """
import logging, dumbbell
from dumbbell.native import background
background.cores = lambda: 2
logging.basicConfig(level="INFO")
dumbbell.run(duration="1s")
"""
    env = os.environ | {"DUMBBELL_CACHE": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True)
    assert done.returncode == 0
    assert "the simulator for" in done.stderr and "support library" not in done.stderr
