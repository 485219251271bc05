import subprocess
import sys

WITHOUT_NUMPY = """
import io, sys
sys.modules.update(numpy=None, pydantic=None, onnxruntime=None)
import ebbline, ebbline.cli
endpoint, url = sys.argv[1:]
with ebbline.Client(endpoint, timeout_s=20) as client:
    assert client.upload(cell="c", ue="u", content=1, remaining_bytes=1e6, deadline_s=60).rate_bps > 0
    assert ebbline.PacedReader(io.BytesIO(b"clip"), client, cell="c", deadline_s=1).read(9) == b"clip"
options = ["--within", "2s", "--cell", "c", "--endpoint", endpoint]
ebbline.cli.main(["send", "clip", f"{url}/sent", *options], standalone_mode=False)
ebbline.cli.main(["spool", ".", url, "--once", *options])
"""


def test_a_device_needs_neither_numpy_nor_onnxruntime(server, store, tmp_path):
    (tmp_path / "clip").write_bytes(b"clip")
    subprocess.run(
        [sys.executable, "-c", WITHOUT_NUMPY, server.endpoint, store.url], cwd=tmp_path, check=True
    )
    assert store.files == {"sent": b"clip", "clip": b"clip"}
