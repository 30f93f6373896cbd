"""Imports, threads, forks, limits and the command, each in a process of its own where that matters."""

import json
import os
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import tilemark


def python(*words, folder=None):
    return subprocess.run([sys.executable, *words], capture_output=True, text=True, timeout=300, cwd=folder)


def assert_runs(program):
    finished = python("-c", textwrap.dedent(program))
    assert finished.returncode == 0, finished.stderr


def test_importing_loads_no_other_library_and_computing_no_driver():
    assert_runs("""
        import os, sys, tilemark
        assert not {"numpy", "torch"} & sys.modules.keys() and len(os.listdir("/proc/self/task")) == 1
        import numpy
        tilemark.scan(numpy.ones(9)), tilemark.Device("cpu")
        loaded = open("/proc/self/maps").read()
        assert not any(name in loaded for name in ("libvulkan", "libOpenCL", "libEGL", "libtorch"))
    """)


def test_threads_get_their_own_results():
    def work(seed):
        x = np.random.default_rng(seed).integers(-4, 5, (200, 600)).astype("float32")
        return all(
            (tilemark.scan(x) == x.cumsum(1)).all() and (tilemark.matmul(x, x.T) == x @ x.T).all() for _ in range(9)
        )

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(8)))


def test_python_runs_during_a_call():
    """With the GIL held, no other thread could see an output that is only partly written."""
    x, out, is_seen = np.ones((512, 8192), "float32"), np.empty((512, 8192), "float32"), False
    for _ in range(200):
        out[...] = 0
        call = threading.Thread(target=tilemark.scan, args=(x, "logsumexp"), kwargs={"out": out})
        call.start()
        while call.is_alive():
            # The last element is read last, so it was zero while the first was not.
            is_seen |= bool(out[0, 0] != 0 and out[-1, -1] == 0)
        if is_seen:
            break
    assert is_seen


def test_a_forked_process_computes_and_refuses_its_parents_gpu():
    assert_runs("""
        import os, signal, threading, numpy, tilemark
        x = numpy.ones((300, 1000), "float32")
        cpu, gpu = tilemark.Device("cpu"), tilemark.Device("vulkan:0")
        on_cpu, on_gpu = cpu.upload(x).astype("bf16"), gpu.upload(x)

        def computes():
            return tilemark.scan(x)[-1, -1] == 1000 and (tilemark.matmul(x, x.T) == 1000).all()

        def in_child(work):
            if (child := os.fork()) == 0:
                signal.alarm(60)
                os._exit(0 if work() else 1)
            return os.waitpid(child, 0)[1] == 0

        def refuses():
            global on_gpu
            try:
                on_gpu.download()
            except RuntimeError as error:
                on_gpu = None
                return "fork" in str(error)

        def keep_busy():
            while is_busy:
                computes()

        is_busy = True
        busy = threading.Thread(target=keep_busy)
        busy.start()
        outcomes = [in_child(computes) for _ in range(20)] + [in_child(lambda: computes() and in_child(computes))]
        square = lambda: cpu.matmul(on_cpu, on_cpu, transpose_b=True).astype("f32").download()
        outcomes.append(in_child(lambda: square()[0, 0] == 1000))
        is_busy = False
        assert all(outcomes) and in_child(refuses) and on_gpu.download()[0, 0] == 1, outcomes
    """)


def test_work_past_the_memory_limit_is_an_error_and_later_work_runs():
    assert_runs("""
        import resource, numpy, tilemark
        resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
        vast, large = (numpy.broadcast_to(numpy.float32(1), shape) for shape in [(50_000, 50_000), (16_000, 16_000)])
        for call in (tilemark.scan, tilemark.newton_schulz, tilemark.Device("cpu").upload):
            for x in (vast, large) if call is tilemark.newton_schulz else (vast,):
                try:
                    call(x)
                except MemoryError:
                    continue
                raise AssertionError(call)
        assert tilemark.scan(numpy.ones(3))[-1] == 3
    """)


def test_the_command_measures_through_workers_that_ignore_the_folder(tmp_path):
    work = tmp_path / "work"
    work.mkdir()
    (work / "signal.py").write_text("raise SystemExit('a worker imported this')")
    (tmp_path / "command.py").write_text("from tilemark.__main__ import main; main()")
    command = [str(tmp_path / "command.py")]
    line = "bench scan --rows 4 --cols 99 --device cpu,vulkan:0 --no-ceilings --sample-time 0.01"
    finished = python(*command, *line.split(), "--format=json", folder=work)
    record = json.loads(finished.stdout)
    assert finished.returncode == 0 and [row["status"] for row in record["results"]] == ["ok", "ok"]
    assert record["tool"]["arguments"][:2] == ["bench", "scan"] and os.listdir(work / "results")
    assert python("-m", "tilemark", "--version").stdout == f"tilemark {tilemark.__version__}\n"
    assert python("-m", "tilemark", "bench", "--no-such-flag").returncode == 2
