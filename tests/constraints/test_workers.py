import os
import signal
import subprocess
import sys
import textwrap

import psutil
import pytest

from socore._errors import ConstraintError, UnavailableError
from socore.backend import Regex
from tests.constraints.compiling import PATIENCE, compiler_of, eventually, prepare
from tests.constraints.stand_ins import Serialising, StandIn, compiles
from tests.support import ROOT, on_python_path

pytestmark = pytest.mark.slow


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def run_script(path, body):
    path.write_text(textwrap.dedent(body))
    env = os.environ | on_python_path(ROOT)
    return subprocess.Popen([sys.executable, path], stdout=subprocess.PIPE, text=True, env=env)


@pytest.fixture
def diary(tmp_path):
    return tmp_path / "diary"


def test_a_hang_is_killed_in_time_for_the_next_backend(diary):
    backends = {"stuck": StandIn(2, faults=("hang",), diary=diary), "sound": StandIn(1)}
    with compiler_of(backends, compile_timeout=1.5) as compiler:
        prepared = prepare(compiler, Regex("hang"))
        assert prepared.backend == "sound"
        assert "compile_timeout is 1.5 s" in prepared.fallback_reason
        assert gone(*compiles(diary, "hang"))


def test_a_fallback_that_hangs_ends_at_the_same_deadline_and_is_not_remembered(diary):
    backends = {"named": StandIn(1, faults=("hang",)), "stuck": StandIn(2, faults=("hang",), diary=diary)}
    with compiler_of(backends, backend="named", compile_timeout=1) as compiler:
        for tries in (1, 2):
            with pytest.raises(ConstraintError, match=r"named did not finish .* stuck did not finish"):
                prepare(compiler, Regex("hang"))
            assert len(compiles(diary, "hang")) == tries
        assert prepare(compiler, Regex("fine")).backend == "named"


def test_a_compile_that_takes_too_much_memory_is_killed():
    with compiler_of({"greedy": StandIn(faults=("hog",))}, compile_memory=100 << 20) as compiler:
        with pytest.raises(ConstraintError, match="compile_memory"):
            prepare(compiler, Regex("hog"))
        assert prepare(compiler, Regex("fine")).backend == "greedy"


def test_slow_compiles_in_every_worker_do_not_keep_a_quick_one_out(diary):
    backend = StandIn(faults=("hang",), diary=diary)
    with compiler_of({"only": backend}, compile_workers=2, compile_timeout=PATIENCE * 2) as compiler:
        slow = [compiler.prepare(Regex(f"hang{n}")) for n in range(2)]
        eventually(lambda: compiles(diary, "hang0") and compiles(diary, "hang1"))
        assert prepare(compiler, Regex("quick")).backend == "only"
        assert not any(future.done() for future in slow)
    for future in slow:
        assert isinstance(future.exception(PATIENCE), UnavailableError)
    assert all(gone(pid) for name in ("hang0", "hang1") for pid in compiles(diary, name))


def test_a_killed_worker_costs_only_the_request_that_it_was_running(diary):
    with compiler_of({"only": StandIn(faults=("hang",), diary=diary)}) as compiler:
        running = compiler.prepare(Regex("hang"))
        os.kill(eventually(lambda: compiles(diary, "hang"))[0], signal.SIGKILL)
        assert "crashed its compile worker (Killed)" in running.exception(PATIENCE).message
        prepare(compiler, Regex("first"))
        idle = compiles(diary, "first")[0]
        os.kill(idle, signal.SIGKILL)
        eventually(lambda: gone(idle))
        assert prepare(compiler, Regex("second")).backend == "only"


def test_a_first_choice_that_crashes_even_in_warm_up_leaves_the_others_usable():
    broken = StandIn(2, always="crash")
    with compiler_of({"broken": broken, "sound": StandIn(1)}) as compiler:
        assert prepare(compiler, Regex("fine")).backend == "sound"


def test_a_grammar_is_compiled_in_the_server_only_after_a_trial_and_only_if_it_cannot_be_sent(diary):
    backends = {"plain": StandIn(2, diary=diary), "portable": Serialising(1, diary=diary)}
    with compiler_of(backends) as compiler:
        prepare(compiler, Regex("twice"))
        sent = prepare(compiler, Regex("once"), backend="portable")
    worker, server = compiles(diary, "twice")
    assert worker != server == os.getpid()
    assert compiles(diary, "once") == [worker]
    assert all(map(sent.grammar.matcher().accept, b"once"))


def test_a_busy_worker_dies_with_a_server_that_is_killed(tmp_path, diary):
    script = f"""
        from pathlib import Path
        from socore.backend import Regex
        from tests.constraints.compiling import compiler_of
        from tests.constraints.stand_ins import StandIn

        backend = StandIn(faults=("hang",), diary=Path({str(diary)!r}))
        with compiler_of({{"only": backend}}, compile_timeout=600) as compiler:
            compiler.prepare(Regex("hang")).result()
    """
    with run_script(tmp_path / "server.py", script) as server:
        try:
            (worker,) = eventually(lambda: compiles(diary, "hang"))
        finally:
            server.kill()
    eventually(lambda: gone(worker))


def test_a_script_needs_no_main_guard_and_nothing_loads_torch_or_a_lower_backend(tmp_path):
    script = """
        import psutil
        from socore._config import StructuredOutputsConfig
        from socore._constraints.compiling.compiler import Compiler
        from socore._plugins.registry import Registry
        from socore.backend import JsonSchema
        from tests.constraints.stand_ins import BYTES

        print("started", flush=True)
        compiler = Compiler(Registry.discover(), StructuredOutputsConfig(), BYTES)
        print(compiler.prepare(JsonSchema({"type": "array", "uniqueItems": True})).result().backend)
        processes = [psutil.Process(), *psutil.Process().children()]
        mapped = " ".join(area.path for process in processes for area in process.memory_maps())
        print(*(name for name in ("llguidance", "torch", "xgrammar/", "outlines_core") if name in mapped))
        compiler.close()
    """
    with run_script(tmp_path / "script.py", script) as process:
        assert process.communicate(timeout=PATIENCE)[0].split() == ["started", "guidance", "llguidance"]
    assert process.returncode == 0


def test_waiting_behind_other_compiles_is_not_charged_to_the_deadline():
    with compiler_of(
        {"only": Serialising(faults=("delay",))}, compile_workers=1, compile_timeout=2
    ) as compiler:
        futures = [compiler.prepare(Regex(f"delay{n}")) for n in range(9)]
        assert {future.result(PATIENCE).backend for future in futures} == {"only"}


def test_forced_text_that_never_ends_is_met_in_the_worker():
    backend = StandIn(faults=("dictate",), abilities=("regex", "forced_tokens"))
    with compiler_of({"only": backend}, compile_timeout=1) as compiler:
        assert "did not finish" in compiler.prepare(Regex("dictate")).exception(PATIENCE).message
