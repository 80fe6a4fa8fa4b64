"""`tercel doctor`, on sound and broken machines."""

import json
import os

import av
import pytest

from tercel.app.tools.doctor import install, probes
from tercel.inference.jit.store import Stored, write_object
from tercel.inference.kernels.simd import supported_isas
from tercel.inference.kernels.simd.portable import Portable
from tercel.inference.kernels.specs import Gather, Walk
from tercel.preprocess.sources.live.usb import FoundCamera
from tercel.preprocess.tensor.feed import Placement
from tests.support.kernels import Miscompiled, use_isa
from tests.support.runs import run_tercel


def in_front(folder):
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(folder), os.getenv("PYTHONPATH")]))}


def add_wheel(folder, name):
    (info := folder / f"{name.replace('-', '_')}-5.0.0.dist-info").mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 5.0.0\n")


def test_a_working_machine_passes_though_it_has_two_opencv_wheels(tmp_path):
    add_wheel(tmp_path, "opencv-python")
    # Every Python that it starts ends at the first sign of a socket.
    (tmp_path / "sitecustomize.py").write_text(
        "import os, sys\n"
        "sys.addaudithook(lambda event, _: event.startswith('socket.') and os._exit(99))\n"
    )
    cache = tmp_path / "cache"
    run = run_tercel("doctor", "--json", env=in_front(tmp_path) | {"TERCEL_CACHE_DIR": str(cache)})
    assert (run.returncode, run.stderr) == (0, "")
    report = json.loads(run.stdout)
    checks, opencv = report["checks"], report["checks"].pop("opencv")
    assert report["ok"] is True
    assert checks.pop("cameras")["status"] in ("ok", "warning")
    names = "system", "libraries", "cpu", "kernels", "cache", "codecs", "pipeline"
    assert {name: check["status"] for name, check in checks.items()} == dict.fromkeys(names, "ok")
    assert f"instruction set {supported_isas()[0].name}" in checks["cpu"]["summary"]
    assert opencv["status"] == "warning"
    assert "uninstall -y opencv-python opencv-python-headless" in opencv["remedy"]
    assert not cache.exists()


def test_it_explains_libraries_that_fail_or_crash_on_import(tmp_path):
    (tmp_path / "cv2.py").write_text("raise ImportError('libGL.so.1: cannot open shared object')")
    (tmp_path / "av.py").write_text("import os; os.kill(os.getpid(), 9)")
    (tmp_path / "llvmlite.py").write_text("raise OSError('wrong ELF class')")
    run = run_tercel("doctor", env=in_front(tmp_path) | {"TERCEL_CACHE_DIR": str(tmp_path)})
    assert (run.returncode, run.stderr) == (1, "")
    for words in (
        "cv2 cannot be imported: ImportError: libGL.so.1",
        "av cannot be imported: it crashed (killed, perhaps for lack of memory)",
        "llvmlite cannot be imported: OSError: wrong ELF class",
        "--force-reinstall --no-deps llvmlite opencv-python-headless av",
        "skipped  kernels",
        "skipped  pipeline",
        "ok       cache",
        "1 fault to fix",
    ):
        assert words in run.stdout


@pytest.mark.parametrize(
    ("machine", "words"),
    [("armv7l", "a 32-bit system"), ("armv6l", "a 32-bit system"), ("aarch64", "kernel is 64-bit")],
)
def test_it_explains_32_bits(monkeypatch, machine, words):
    monkeypatch.setattr(install.platform, "machine", lambda: machine)
    monkeypatch.setattr(install.struct, "calcsize", lambda _: 4)
    status, summary, remedy = install.check_system()
    assert (status, words in summary, "64-bit" in remedy) == ("fault", True, True)


def test_the_self_test_finds_a_wrong_kernel(monkeypatch):
    use_isa(monkeypatch, Miscompiled())
    status, summary, _ = probes.kernels()
    assert (status, "wrong results with miscompiled" in summary) == ("fault", True)


def test_an_instruction_set_that_cannot_be_used_is_a_fault(monkeypatch):
    monkeypatch.setenv("TERCEL_ISA", "mmx")
    status, summary, remedy = probes.cpu()
    assert (status, "'mmx'" in summary, "portable" in remedy) == ("fault", True, True)
    assert probes.kernels().status == probes.pipeline().status == "skipped"


def test_a_library_that_loads_but_opens_no_video_is_a_fault(monkeypatch):
    def refusing(file, mode="r", open_container=av.open, **keywords):
        if mode == "r":
            raise TypeError("open() got an unexpected keyword argument")
        return open_container(file, mode, **keywords)

    monkeypatch.setattr(av, "open", refusing)
    status, summary, _ = probes.pipeline()
    assert (status, "TypeError: open() got an unexpected" in summary) == ("fault", True)


def test_a_box_in_the_wrong_place_is_a_fault(monkeypatch):
    monkeypatch.setattr(Placement, "to_frame", lambda self, boxes: boxes / 2)
    status, summary, _ = probes.pipeline()
    assert (status, "where it is not" in summary) == ("fault", True)


def test_a_cache_that_will_not_serve_is_a_warning(monkeypatch, tmp_path):
    def look(writable):
        monkeypatch.setattr(os, "access", lambda *_: writable)
        return probes.cache()

    monkeypatch.setenv("TERCEL_CACHE_DIR", str(tmp_path))
    assert [look(writable).status for writable in (True, False)] == ["ok", "warning"]
    for spec in (Walk(), Gather("int32")):
        write_object(spec, Portable(), Stored(b"code", True))
    assert look(False)[:2] == (
        "ok",
        f"{tmp_path} (read-only); kernels: 2 for portable; downloaded models: 0",
    )
    next(tmp_path.rglob("*.o")).write_bytes(b"")
    assert [look(writable).status for writable in (True, False)] == ["ok", "warning"]
    assert "1 kernel damaged" in look(True).summary
    tmp_path.chmod(0o777)
    assert look(True).status == "warning"
    assert f"{tmp_path} can be written by other users" in look(True).summary

    (tmp_path / "file").touch(0o700)
    tmp_path.chmod(0o700)
    monkeypatch.setenv("TERCEL_CACHE_DIR", str(tmp_path / "file" / "cache"))
    assert look(True).status == "warning"


@pytest.mark.parametrize(
    ("names", "status"), [("_ENCODERS", "warning"), ("_ESSENTIAL_DECODERS", "fault")]
)
def test_only_a_codec_that_cameras_need_is_a_fault(monkeypatch, names, status):
    monkeypatch.setattr(probes, names, ("h999",))
    finding = probes.codecs()
    assert (finding.status, "lacks h999" in finding.summary) == (status, True)


def test_it_lists_cameras_and_what_bars_them(monkeypatch):
    found = [FoundCamera("picam", "imx708"), FoundCamera("/dev/video0", "Webcam", "Join video.")]
    monkeypatch.setattr("tercel.preprocess.sources.capture.list_cameras", lambda: found)
    assert probes.cameras() == ("warning", "picam (imx708); /dev/video0 (Webcam)", "Join video.")
