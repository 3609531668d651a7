"""Getting llama.cpp: from a stand-in for its makers' site on loopback, or by compiling."""

import hashlib
import socket
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib.metadata import files
from zipfile import ZipFile

import pytest

from benchmarks.synapse import free_port
from bot.cli.install import llama, prebuilt
from bot.cli.install.compiling import follow_ninja, missing_tools
from bot.cli.install.display import Display
from bot.cli.install.machine import Machine, this_machine
from bot.cli.install.programs import Failed

REQUIREMENT = "llama-cpp-python==0.3.38"
LAPTOP = Machine("linux", "x86", frozenset(["avx2", "fma", "f16c", "bmi2"]), has_compiler=True)
SERVER = replace(LAPTOP, features=LAPTOP.features | {"avx512f"})
GAMING = replace(LAPTOP, gpu_bytes=8 * 2**30, cuda_driver=(12, 4), has_vulkan=True)


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Serve a site, and return a function that puts a wheel on it, by default with the installed libraries."""

    def publish(kind, *, library=None, tag="any", checksum=None):
        (folder := tmp_path / "site" / kind / "llama-cpp-python").mkdir(parents=True)
        with ZipFile(path := folder / f"llama_cpp_python-0.3.38-py3-none-{tag}.whl", "w") as wheel:
            for file in files("llama-cpp-python"):
                if file.parent.as_posix() == "llama_cpp/lib":
                    wheel.writestr(str(file), library or file.read_binary())
                elif file.name in ("METADATA", "WHEEL"):
                    wheel.writestr(str(file), file.read_binary())
        link = f"{path.name}#sha256={checksum or hashlib.sha256(path.read_bytes()).hexdigest()}"
        (folder / "index.html").write_text(f'<!DOCTYPE html><a href="{link}">{path.name}</a>')

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")) as site:
        monkeypatch.setenv("COTERIE_LLAMA_WHEELS", f"http://127.0.0.1:{site.server_port}")
        monkeypatch.setattr(prebuilt, "_ANSWER_SECONDS", 120)  # other tests may have the processor
        threading.Thread(target=site.serve_forever, args=(0.02,), daemon=True).start()
        yield publish
        site.shutdown()


@pytest.mark.parametrize(
    ("machine", "kinds"),
    [
        (LAPTOP, ["cpu"]),
        (replace(LAPTOP, features=frozenset(["avx"])), []),
        (replace(LAPTOP, architecture="riscv64"), []),
        (Machine("darwin", "arm", frozenset(), has_compiler=False), ["metal"]),
        (GAMING, ["vulkan", "cpu"]),
        (replace(GAMING, cuda_runtime=12), ["cu124", "vulkan", "cpu"]),
        (replace(GAMING, cuda_runtime=13, has_vulkan=False), ["cpu"]),
        (replace(GAMING, cuda_driver=(13, 1), cuda_runtime=12, has_vulkan=False), ["cu125", "cpu"]),
    ],
)
def test_only_wheels_that_can_run_here_are_tried(machine, kinds):
    assert prebuilt.suitable(machine) == kinds


def test_a_compiler_that_is_named_and_missing_is_no_compiler(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert not this_machine().has_compiler


def test_with_no_compiler_the_first_wheel_that_loads_is_taken_and_kept(installer, publish, monkeypatch, capsys):
    monkeypatch.setattr(llama, "this_machine", lambda: replace(GAMING, has_compiler=False))
    publish("vulkan", library=b"not a library")
    publish("cpu")
    wheel = llama.get_wheel(installer, REQUIREMENT, Display())
    assert list(wheel.parent.iterdir()) == [wheel] == [llama.kept_wheel(REQUIREMENT)]
    told = capsys.readouterr().err
    assert "vulkan wheel does not load here" in told
    assert "The GPU stays unused" in told
    monkeypatch.setenv("CMAKE_ARGS", "")
    assert llama.kept_wheel(REQUIREMENT) is None


@pytest.mark.parametrize("fault", [{"tag": "musllinux_1_2_s390x"}, {"checksum": "0" * 64}])
def test_a_wheel_for_another_system_or_a_damaged_one_is_not_kept(installer, publish, tmp_path, fault):
    publish("cpu", **fault)
    with pytest.raises(Failed, match="no intact cpu wheel"):
        prebuilt.download(installer, REQUIREMENT, "cpu", tmp_path / "wheels")
    assert not list((tmp_path / "wheels").iterdir())


def test_a_site_that_refuses_or_never_answers_is_given_up(installer, tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        for port, seconds in ((free_port(), 60), (silent.getsockname()[1], 0.5)):
            monkeypatch.setattr(prebuilt, "_ANSWER_SECONDS", seconds)
            monkeypatch.setenv("COTERIE_LLAMA_WHEELS", f"http://127.0.0.1:{port}")
            with pytest.raises(prebuilt.Unreachable):
                prebuilt.download(installer, REQUIREMENT, "cpu", tmp_path)


@pytest.mark.parametrize(
    ("machine", "flags", "failing", "tried"),
    [
        (LAPTOP, None, [], ["cpu"]),
        (LAPTOP, None, ["cpu"], ["cpu", "compile"]),
        (LAPTOP, "-DGGML_BLAS=on", [], ["compile"]),
        (SERVER, None, [], ["compile"]),
        (SERVER, None, ["compile"], ["compile", "cpu"]),
        (replace(SERVER, has_compiler=False), None, [], ["cpu"]),
        (GAMING, None, ["vulkan"], ["vulkan", "compile"]),
    ],
)
def test_the_order_of_downloading_and_compiling(installer, monkeypatch, machine, flags, failing, tried):
    seen = []

    def attempt(name):
        seen.append(name)
        if name in failing:
            raise prebuilt.Unreachable("No.")
        return name

    if flags:
        monkeypatch.setenv("CMAKE_ARGS", flags)
    monkeypatch.setattr(llama, "nvidia_smi", lambda *_: "")
    monkeypatch.setattr(llama, "this_machine", lambda: machine)
    monkeypatch.setattr(llama, "compile_wheel", lambda *_: attempt("compile"))
    monkeypatch.setattr(prebuilt, "download", lambda installer, requirement, kind, folder: attempt(kind))
    assert (llama.get_wheel(installer, REQUIREMENT, Display()), seen) == (tried[-1], tried)


def test_with_neither_a_wheel_nor_a_compiler_it_says_what_to_install(installer, monkeypatch):
    monkeypatch.setattr(llama, "this_machine", lambda: replace(LAPTOP, has_compiler=False))
    with pytest.raises(Failed, match=r"apt install g\+\+"):
        llama.get_wheel(installer, REQUIREMENT, Display())


@pytest.mark.parametrize(("version", "is_missing"), [(None, True), ("3.16.3", True), ("4.0.1", False)])
def test_cmake_and_ninja_are_fetched_where_the_system_has_none_that_will_do(
    installer, tmp_path, monkeypatch, version, is_missing
):
    monkeypatch.setenv("PATH", str(tmp_path))
    if version:
        (tmp_path / "cmake").write_text(f"#!/bin/sh\necho cmake version {version}\n")
        (tmp_path / "cmake").chmod(0o700)
    assert missing_tools(installer.programs) == ["cmake>=3.21"] * is_missing + ["ninja"]


def test_a_large_file_counts_for_more_of_the_compile():
    reports = []
    follow = follow_ninja({"ops.cpp": 7}, reports.append)
    for line in ("-- Configuring done", "[1/3] Building C object a/vec.c.o", "[2/3] Building CXX object a/ops.cpp.o"):
        follow(line)
    assert [(progress.done, progress.total) for progress in reports] == [(1, 10), (9, 10)]
