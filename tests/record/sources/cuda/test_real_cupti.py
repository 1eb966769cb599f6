"""What NVIDIA's own headers and libraries can show without a GPU."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from support.folders import ROOT
from support.recording import python, run_script
from tickline import _recorder
from tickline._record.sources.cuda import library as cuda_library

HERE = Path(__file__).parent
SOURCES = ROOT / "csrc"


def test_declarations_agree_with_nvidias_headers(release):
    result = release.compile("-fsyntax-only", f"-I{SOURCES}", HERE / "abi_check.cpp")
    assert result.returncode == 0, result.stderr


def test_the_check_catches_a_wrong_offset_value_and_signature(release, tmp_path):
    header = Path(shutil.copytree(SOURCES / "cuda", tmp_path / "cuda"), "abi.h")
    text = header.read_text().replace("unused5[8]", "unused5[16]").replace("= 38", "= 37")
    header.write_text(text.replace("FlushAll, uint32_t", "FlushAll, uint64_t"))
    errors = release.compile("-fsyntax-only", f"-I{tmp_path}", HERE / "abi_check.cpp").stderr
    for fault in ("name has moved", "kSync", "cuptiActivityFlushAll"):
        assert fault in errors


def test_the_real_library_loads_and_without_a_driver_warns_once(release, tmp_path):
    if _recorder.cuda_driver_version():
        pytest.skip("needs a GPU driver to be absent")
    program = """
        import json, sys, warnings
        import tickline
        from tickline import ProfilerActivity as Activity
        from tickline._cli.main import main

        sys.path.insert(0, sys.argv[1])
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            for _ in range(2):
                with tickline.profile(activities=[Activity.CPU, Activity.CUDA]) as profile:
                    with tickline.span("host"):
                        pass
        notes = [(note.code, note.message) for note in profile.trace.notes]
        print(json.dumps([[str(w.message) for w in caught], notes, len(profile.trace)]))
        sys.modules["torch"] = None
        main(["doctor"])
    """
    first, *doctor = run_script(tmp_path, program, release.site).stdout.splitlines()
    (warning,), notes, spans = json.loads(first)
    assert warning.startswith("CUDA is not recorded: there is no NVIDIA driver (cupti")
    assert f" in {release.site}/nvidia/" in warning
    assert (notes, spans) == ([["cuda_missing", warning]], 1)
    assert doctor[-1].split(maxsplit=1) == ["CUDA:", warning.removeprefix("CUDA is ")]


def test_a_default_profile_loads_nothing_of_cuda_and_says_nothing():
    program = (
        "import tickline\n"
        "with tickline.profile() as profile, tickline.span('host'): pass\n"
        "maps = open('/proc/self/maps').read()\n"
        "print('libcupti' in maps, 'libcuda' in maps, len(profile.trace.notes))"
    )
    result = python("-c", program)
    assert (result.stdout, result.stderr) == ("False False 0\n", "")


def test_search_order_is_process_then_wheels_then_toolkit(tmp_path, monkeypatch):
    wheel_13 = tmp_path / "site/nvidia/cu13/lib/libcupti.so.13"
    wheel_12 = tmp_path / "site/nvidia/cuda_cupti/lib/libcupti.so.12"
    toolkit = tmp_path / "toolkit/extras/CUPTI/lib64/libcupti.so.13"
    for path in (wheel_13, wheel_12, toolkit):
        path.parent.mkdir(parents=True)
        path.touch()
    loaded = {}
    monkeypatch.setattr(_recorder, "loaded_library", lambda prefix: loaded.get(prefix, b""))
    monkeypatch.setattr(sys, "path", [str(tmp_path / "site")])
    monkeypatch.setenv("CUDA_HOME", str(tmp_path / "toolkit"))

    assert cuda_library.find_cupti(13000) == str(wheel_13)
    assert cuda_library.find_cupti(12080) == str(wheel_12)  # all that this driver can serve
    loaded["libcudart.so.12"] = b"/lib/libcudart.so.12"
    assert cuda_library.find_cupti(13000) == str(wheel_12)
    wheel_12.unlink()
    wheel_13.unlink()
    del loaded["libcudart.so.12"]
    assert cuda_library.find_cupti(13000) == str(toolkit)
    loaded["libcupti"] = b"/own/libcupti.so.12"
    assert cuda_library.find_cupti(13000) == "/own/libcupti.so.12"
