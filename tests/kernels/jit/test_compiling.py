"""Compiling for other processors, and the disk cache. Both must be tested in subprocesses."""

import ast
import os
import platform
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import foldwise
from foldwise.kernels.jit.cache import kernel_sources

ROOT = Path(__file__).parents[3]
# The environment, the number of lanes, and text that the assembly must and must not contain.
TARGETS = {
    "avx2": ({"NUMBA_CPU_NAME": "x86-64-v3", "NUMBA_CPU_FEATURES": "+avx2,+fma"}, 8, ["ymm", "vfmadd"], ["zmm"]),
    "generic": ({"NUMBA_CPU_NAME": "generic"}, 4, ["xmm", "mulps"], ["ymm", "zmm", "vfmadd"]),
}
RUN_ENGINE_TESTS_AND_DUMP_ASSEMBLY = """
import sys, pytest
status = pytest.main(["-q", "-x", "-p", "no:cacheprovider", "tests/models/mlp/test_engine.py"])
from foldwise.kernels.mlp import train_loop
from foldwise.kernels.simd import processor
from numba.core.registry import CPUDispatcher
kernels = [value for value in vars(train_loop).values() if type(value) is CPUDispatcher]
assembly = "".join(text for kernel in kernels for text in kernel.inspect_asm().values())
open(sys.argv[1], "w").write(f"{processor.LANES} {assembly}")
sys.exit(status)
"""
RUN_KERNEL_AND_COUNT_CACHE_MISSES = """
import numpy as np
from foldwise.kernels.loss.accumulate import add_losses
sums = np.zeros((1, 16))
add_losses(np.full((1, 1), 3.0), np.ones(1), np.ones(1), np.zeros(1, np.intp), sums)
print(sums[0, 0], sum(add_losses.stats.cache_misses.values()))
"""


def run_python(*arguments, **environment):
    command = [sys.executable, "-c", *map(str, arguments)]
    process = subprocess.run(command, env=os.environ | environment, cwd=ROOT, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    return process


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="these targets are x86")
@pytest.mark.parametrize("target", TARGETS)
def test_the_engine_is_correct_on_other_processors(target, tmp_path):
    settings, lanes, present, absent = TARGETS[target]
    run_python(RUN_ENGINE_TESTS_AND_DUMP_ASSEMBLY, tmp_path / "assembly", FOLDWISE_CACHE_DIR=str(tmp_path), **settings)
    assembly = (tmp_path / "assembly").read_text()
    assert int(assembly.split()[0]) == lanes
    assert [word for word in present + absent if word in assembly] == present


def test_machine_code_is_reused_until_any_kernel_source_changes(tmp_path):
    shutil.copytree(Path(foldwise.__file__).parent, tmp_path / "foldwise")
    environment = {"PYTHONPATH": str(tmp_path), "FOLDWISE_CACHE_DIR": str(tmp_path / "cache")}
    first = run_python(RUN_KERNEL_AND_COUNT_CACHE_MISSES, **environment)
    second = run_python(RUN_KERNEL_AND_COUNT_CACHE_MISSES, **environment)
    assert (first.stdout.split(), second.stdout.split()) == (["4.0", "1"], ["4.0", "0"])
    assert "Compiling" in first.stderr
    assert second.stderr == ""

    # A truncated entry is compiled again.
    for entry in (tmp_path / "cache").rglob("*.bin"):
        entry.write_bytes(entry.read_bytes()[:-100])
    assert run_python(RUN_KERNEL_AND_COUNT_CACHE_MISSES, **environment).stdout.split() == ["4.0", "1"]

    # A change to a callee in another file, which Numba's own cache would miss.
    callee = tmp_path / "foldwise" / "kernels" / "simd" / "vector.py"
    callee.write_text(callee.read_text() + "\n_define_binary(operator.sub, ir.IRBuilder.fadd)\n")
    callee.write_text(callee.read_text().replace('("add", "sub", "mul")', '("add", "mul")'))
    assert run_python(RUN_KERNEL_AND_COUNT_CACHE_MISSES, **environment).stdout.split() == ["16.0", "1"]


def test_the_cache_key_covers_every_module_that_kernels_import():
    """Numba freezes an imported constant into the machine code."""
    sources = kernel_sources()
    nodes = [node for source in sources for node in ast.walk(ast.parse(source.read_text("utf-8")))]
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom) and node.module.startswith("foldwise")}
    # The errors are imported only by Python functions, which no kernel can call.
    assert {Path(import_module(name).__file__) for name in modules - {"foldwise.errors"}} <= set(sources)
