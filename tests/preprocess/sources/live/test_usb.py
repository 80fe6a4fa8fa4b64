"""FFmpeg's lavfi device takes the place of each system's camera. test_v4l2 has Linux's own."""

import errno
from itertools import islice
from types import SimpleNamespace

import av
import pytest

import tercel
from tercel.preprocess.sources.capture import list_cameras, open_source
from tercel.preprocess.sources.live import usb
from tercel.preprocess.sources.options import SourceOptions
from tests.support.streams import wait_until


@pytest.fixture
def device(monkeypatch, tmp_path):
    """`refuse` gives an errno for the options that it is asked with, or None."""
    device = SimpleNamespace(asked=[], refuse=lambda options: None, size=None, seconds=600)
    real_open = av.open

    def open_device(name, mode, driver, container_options, **keywords):
        device.asked.append((driver, name, container_options))
        av.error.err_check(-(device.refuse(container_options) or 0))
        size = device.size or container_options.get("video_size", "64x48")
        rate = container_options.get("framerate", 30)
        graph = f"color=red:s={size}:r={rate}:d={device.seconds},format=yuyv422,realtime"
        device.container = real_open(graph, mode, "lavfi", None, container_options, **keywords)
        return device.container

    monkeypatch.setattr(av, "open", open_device)
    monkeypatch.setattr(usb, "SYSFS", tmp_path / "class")
    monkeypatch.setattr(usb, "SYSTEM", "linux")
    return device


@pytest.mark.parametrize(
    ("source", "path"),
    [(7, "/dev/video7"), ("7", "/dev/video7"), ("/dev/v4l/by-id/usb-a", "/dev/v4l/by-id/usb-a")],
)
def test_a_camera_gives_the_size_and_rate_asked_for(device, source, path):
    with open_source(source, SourceOptions(camera_size=(128, 72), camera_fps=20)) as camera:
        frames = list(islice(camera, 3))
        assert camera.rate == 20
        assert device.container.flags & av.container.Flags.non_block.value
    ((driver, name, options),) = device.asked
    assert (driver, name, options["input_format"]) == ("v4l2", path, "mjpeg")
    assert frames[-1].image.shape == (72, 128, 3)
    assert frames[-1].image[0, 0].tolist() == pytest.approx([0, 0, 255], abs=4)
    assert frames[-1].time == pytest.approx(frames[-1].index / 20, abs=0.01)


def test_a_camera_without_mjpeg_or_that_size_still_works(device, caplog):
    device.refuse = lambda options: errno.EINVAL if "input_format" in options else None
    device.size = "64x48"
    assert len(list(tercel.frames("7", camera_size=(1920, 1080), max_frames=2))) == 2
    (warning,) = caplog.messages
    assert "gives 64x48 instead" in warning


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (errno.ENOENT, "no camera /dev/video7; plug in"),
        (errno.EACCES, "usermod -aG video"),
        (errno.EBUSY, "in use by another program"),
        (errno.ENOSPC, "lower --camera-size"),
        (errno.ENODEV, "gives no pictures"),
    ],
)
def test_refusals_are_explained(device, code, message):
    device.refuse = lambda options: code
    with pytest.raises(tercel.TercelError, match=message):
        tercel.frames("7")


def test_the_real_device_of_linux_reports_a_missing_camera():
    with pytest.raises(tercel.TercelError, match="There is no camera /dev/v4l/by-id/none"):
        tercel.frames("/dev/v4l/by-id/none")


def test_a_camera_that_is_unplugged_comes_back(device):
    device.seconds = 0.2
    with open_source("7") as camera:
        device.refuse = lambda options: errno.ENOENT
        wait_until(lambda: "no camera" in (camera.health.problem or ""))
        device.refuse = lambda options: None
        wait_until(lambda: camera.health.reconnects)


def test_a_device_that_falls_silent_meets_the_deadline(device, monkeypatch, impatient):
    class Silent:
        def __getattr__(self, name):
            return getattr(device.container, name)

        def __enter__(self):
            return self

        def __exit__(self, *exception):
            device.container.close()

        def demux(self):
            av.error.err_check(-errno.EAGAIN)

    open_device = av.open
    monkeypatch.setattr(av, "open", lambda *a, **k: open_device(*a, **k) and Silent())
    with pytest.raises(tercel.TercelError, match="sent no picture for 1 s"):
        tercel.frames("7")


@pytest.mark.parametrize(
    ("system", "driver", "name"),
    [("darwin", "avfoundation", "0:none"), ("win32", "dshow", "video=@device_pnp_1")],
)
def test_other_systems_use_their_own_devices(device, monkeypatch, system, driver, name):
    kinds = [av.DeviceInfo("mic", "Mic", False, ["audio"])]
    kinds.append(av.DeviceInfo("@device_pnp_1", "Webcam", False, ["video"]))
    monkeypatch.setattr(usb, "SYSTEM", system)
    with pytest.raises(tercel.TercelError, match="pipe the camera in"):
        tercel.frames(0)
    monkeypatch.setattr(av, "formats_available", {driver})
    monkeypatch.setattr(av, "enumerate_input_devices", lambda driver: kinds)
    assert len(list(tercel.frames(0, max_frames=1))) == 1
    assert device.asked[0][:2] == (driver, name)
    assert usb.usb_cameras() == [("0", "Webcam", None)]


def test_only_cameras_are_listed(device, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    usb.SYSFS.mkdir()
    nodes = [("usb1", 0, "C920"), ("usb1", 1, "C920"), ("soc", 0, "bcm2835-codec")]
    for number, (bus, index, name) in enumerate(nodes, 70):
        node = tmp_path / bus / f"video{number}"
        node.mkdir(parents=True)
        (node / "index").write_text(f"{index}\n")
        (node / "name").write_text(f"{name}\n")
        (usb.SYSFS / node.name).symlink_to(node)
    assert [camera[:2] for camera in list_cameras()] == [("/dev/video70", "C920")]
    device.refuse = lambda options: errno.ENOENT
    with pytest.raises(tercel.TercelError, match=r"try /dev/video70 \(C920\)"):
        tercel.frames("7")
