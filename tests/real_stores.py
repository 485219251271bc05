"""nginx, the tus project's own server and MinIO on loopback, for the tests and the benchmarks.

`.ci/tools` installs the last two in `.tools`, or where EBBLINE_TOOLS says.
"""

import json
import math
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

TOOLS = Path(os.environ.get("EBBLINE_TOOLS", Path(__file__).parent.parent / ".tools"))

AWS = {
    "AWS_ACCESS_KEY_ID": "tester",
    "AWS_SECRET_ACCESS_KEY": "not-a-real-secret",
    "AWS_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
}

NGINX = """
{modules} daemon off; master_process off; pid {home}/pid; error_log {home}/errors; events {{}}
http {{
    access_log off; client_max_body_size 0; keepalive_requests 1000000;
    client_body_temp_path {home}/body; proxy_temp_path {home}/proxy; fastcgi_temp_path {home}/fastcgi;
    uwsgi_temp_path {home}/uwsgi; scgi_temp_path {home}/scgi;
    server {{
        listen {host}:{port}; root {home}/files; dav_methods PUT MKCOL; create_full_put_path on; {listing}
        location /small/ {{ client_max_body_size 1m; }}
    }}
}}
"""

DAV_MODULE = Path("/usr/lib/nginx/modules/ngx_http_dav_ext_module.so")
"""rclone needs it. Debian has it as libnginx-mod-http-dav-ext."""

TUS = """
const [{Server}, {FileStore}] = [require("@tus/server"), require("@tus/file-store")];
const [directory, host, port] = process.argv.slice(1);
new Server({path: "/files", datastore: new FileStore({directory})}).listen({host, port: Number(port)});
"""


def program(name):
    return shutil.which(name, path=f"{TOOLS}/bin:{os.environ['PATH']}:/usr/sbin")


def reserved_port():
    """A port in TIME_WAIT. For a minute the kernel gives it to nobody who does not ask for it by number."""
    with socket.create_server(("127.0.0.1", 0)) as probe, socket.create_connection(probe.getsockname()):
        probe.accept()[0].close()
        return probe.getsockname()[1]


class Server:
    """`url(port)` is the spool's URL by way of that port, and `files()` what is whole in the store."""

    host = "127.0.0.1"

    def __init__(self, home):
        self.home = Path(home)
        (self.home / "files").mkdir(parents=True)
        self.port = reserved_port()

    def settings(self, port=None):
        return {}

    def unfinished(self):
        return []

    @contextmanager
    def running(self):
        command, settings = self.command()
        with (self.home / "log").open("w") as log:
            process = subprocess.Popen(command, env=os.environ | settings, stdout=log, stderr=log)
        try:
            for _ in range(1200):
                assert process.poll() is None, (self.home / "log").read_text()
                with suppress(OSError), socket.create_connection((self.host, self.port)):
                    break
                time.sleep(0.05)
            self.prepare()
            yield self
        finally:
            process.kill()
            process.wait()

    def prepare(self):
        pass

    def files(self):
        return sorted(self.each_file())

    def clear(self):
        """Empty the store, and say how many files it had."""
        files = sum(path.is_file() and path.suffix != ".json" for path in (self.home / "files").rglob("*"))
        for path in (self.home / "files").iterdir():
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        return files


class Nginx(Server):
    installed = bool(program("nginx"))
    lists = DAV_MODULE.exists()

    def command(self):
        more = {"modules": "", "listing": ""}
        if self.lists:
            more = {"modules": f"load_module {DAV_MODULE};", "listing": "dav_ext_methods PROPFIND;"}
        (self.home / "conf").write_text(NGINX.format(home=self.home, host=self.host, port=self.port, **more))
        return [program("nginx"), "-e", self.home / "errors", "-c", self.home / "conf"], {}

    def url(self, port=None):
        return f"http://{self.host}:{port or self.port}/in"

    def each_file(self):
        top = self.home / "files/in"
        return ((str(path.relative_to(top)), path.read_bytes()) for path in top.rglob("*") if path.is_file())


class Tus(Server):
    installed = bool(program("node")) and (TOOLS / "node_modules/@tus/server").is_dir()

    def command(self):
        arguments = [self.home / "files", self.host, str(self.port)]
        return [program("node"), "-e", TUS, *arguments], {"NODE_PATH": str(TOOLS / "node_modules")}

    def url(self, port=None):
        return f"tus+http://{self.host}:{port or self.port}/files"

    def each_file(self):
        return ((name, path.read_bytes()) for name, path, size in self._all() if path.stat().st_size == size)

    def unfinished(self):
        return [name for name, path, size in self._all() if 0 < path.stat().st_size < size]

    def _all(self):
        for path in (self.home / "files").glob("*.json"):
            info = json.loads(path.read_text())
            yield info["metadata"]["filename"], path.with_suffix(""), info.get("size", math.inf)


class Minio(Server):
    installed = bool(program("minio"))

    def command(self):
        offline = {"MINIO_UPDATE": "off", "MINIO_CALLHOME_ENABLE": "off", "MINIO_BROWSER": "off"}
        login = {
            "MINIO_ROOT_USER": AWS["AWS_ACCESS_KEY_ID"],
            "MINIO_ROOT_PASSWORD": AWS["AWS_SECRET_ACCESS_KEY"],
        }
        options = ["--quiet", "--certs-dir", self.home / "certs", "--address", f"{self.host}:{self.port}"]
        return [program("minio"), "server", *options, self.home / "files"], AWS | offline | login

    def prepare(self):
        import boto3
        from botocore.config import Config

        session = boto3.Session(
            AWS["AWS_ACCESS_KEY_ID"], AWS["AWS_SECRET_ACCESS_KEY"], region_name="us-east-1"
        )
        config = Config(proxies={}, retries={"max_attempts": 0})
        self.client = session.client("s3", endpoint_url=self.settings()["AWS_ENDPOINT_URL"], config=config)
        for _ in range(1200):  # it listens before it is ready
            with suppress(self.client.exceptions.ClientError):
                return self.client.create_bucket(Bucket="clips")
            time.sleep(0.05)
        raise TimeoutError("MinIO did not start")

    def clear(self):
        for item in self.client.list_multipart_uploads(Bucket="clips").get("Uploads", []):
            self.client.abort_multipart_upload(Bucket="clips", Key=item["Key"], UploadId=item["UploadId"])
        keys = [{"Key": key} for key in self._keys()]
        for first in range(0, len(keys), 1000):
            self.client.delete_objects(Bucket="clips", Delete={"Objects": keys[first : first + 1000]})
        return len(keys)

    def url(self, port=None):
        return "s3://clips/in"

    def settings(self, port=None):
        return AWS | {"AWS_ENDPOINT_URL": f"http://{self.host}:{port or self.port}"}

    def each_file(self):
        for key in self._keys():
            yield key.removeprefix("in/"), self.client.get_object(Bucket="clips", Key=key)["Body"].read()

    def _keys(self):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket="clips")
        return [item["Key"] for page in pages for item in page.get("Contents", [])]

    def unfinished(self):
        return [item["Key"] for item in self.client.list_multipart_uploads(Bucket="clips").get("Uploads", [])]


class Relay:
    """Passes connections on to a server, counts the bytes sent to it, and cuts them all at each of `marks`.

    Just before a cut it calls `on_mark`. Before it passes on any of an answer, it calls `on_answer`.
    """

    def __init__(self, server, marks=(), on_mark=lambda: None):
        self.sent_bytes, self.marks, self.on_mark = 0, sorted(marks), on_mark
        self.on_answer = lambda: None
        self._address, self._sockets, self._lock = (server.host, server.port), set(), threading.Lock()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    @property
    def connections(self):
        return len(self._sockets) // 2

    def close(self):
        self._cut([self._listener, *self._sockets])
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                far = socket.create_connection(self._address)
                self._sockets |= {near, far}
                for ends in ((near, far, True), (far, near, False)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pass, args=ends, daemon=True).start()

    def _pass(self, source, target, counted):
        with source, suppress(OSError):
            while block := source.recv(2**16):
                with self._lock:
                    self.sent_bytes += len(block) * counted
                    if self.marks and self.sent_bytes >= self.marks[0]:
                        self.marks.pop(0)
                        self.on_mark()
                        self.cut()
                if not counted:
                    self.on_answer()
                target.sendall(block)
        self._cut([target])
        self._sockets.discard(source)

    def cut(self):
        self._cut(list(self._sockets))

    def _cut(self, sockets):
        for end in sockets:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


def spool_through_trouble(server, folder, *, kills, cuts, seed=0):
    """Spool `folder` while the spooler is killed, and its connections cut, at random bytes. Returns the bytes sent."""
    draw = random.Random(seed)
    size_bytes = sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())
    troubles = draw.sample([True] * kills + [False] * cuts, kills + cuts)
    marks = [draw.randrange(size_bytes) for _ in troubles]
    with closing(Relay(server, marks, lambda: troubles.pop() and spooler.kill())) as relay:
        command = [sys.executable, "-m", "ebbline", "spool", folder, server.url(relay.port), "--once"]
        command += ["--within", "2s"]  # so that files settle at once, and pauses between tries are short
        for _ in range(kills + 1):
            spooler = subprocess.Popen(
                command,
                env=os.environ | server.settings(relay.port),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                text=True,
            )
            try:
                log = spooler.communicate(timeout=200)[1]
            finally:
                spooler.kill()
            if spooler.returncode != -signal.SIGKILL:
                break
        assert (spooler.returncode, troubles) == (0, []), log
        return relay.sent_bytes
