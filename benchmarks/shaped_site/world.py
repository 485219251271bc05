"""The site, in network namespaces:   devices ── radio ══ core ── store

The radio's link to the core carries 20 Mbit/s, and queues up to 200 ms. Everything else is unlimited.
"""

import socket
import sys
import time
from pathlib import Path
from subprocess import PIPE

from ebbline_sdk.namespaces import Network

CAMERAS, CAPACITY_BPS, QUEUE_MS = 6, 20e6, 200
CORE, STORE, STORE_PORT = "10.1.0.2", "10.2.0.2", 8080

NGINX = """
daemon off; master_process off; user root; pid nginx.pid; error_log errors.log;
events {{}}
http {{
    log_format stored "$msec $status $uri";
    access_log access.log stored;
    client_max_body_size 0;
    proxy_temp_path unused; fastcgi_temp_path unused; uwsgi_temp_path unused; scgi_temp_path unused;
    server {{
        listen {store}:{port};
        root .;
        dav_methods PUT;
        location /clips/ {{ client_body_temp_path clips; }}
        location /backups/ {{ client_body_temp_path backups; }}
        client_body_temp_path unused;
    }}
}}
"""


class World:
    """`devices` are the cameras, and last the one that sends the foreground."""

    def __init__(self, network: Network, folder: Path, congestion: str):
        self.folder = folder
        self.radio, self.core, self.store = network.host(), network.host(), network.host()
        self.devices = [network.host() for _ in range(CAMERAS + 1)]
        self.cameras, self.device_links = self.devices[:CAMERAS], []
        for at, device in enumerate(self.devices):
            self.device_links.append(network.link(device, f"10.0.{at}.2/24", self.radio, f"10.0.{at}.1/24"))
            device.run(f"ip route add default via 10.0.{at}.1 congctl {congestion}")
        self.uplink = network.link(self.radio, "10.1.0.1/24", self.core, f"{CORE}/24")
        network.link(self.core, "10.2.0.1/24", self.store, f"{STORE}/24")
        forward = "echo 1 > /proc/sys/net/ipv4/ip_forward"
        self.radio.run(
            forward, f"ip route add default via {CORE}", f"tc qdisc add dev {self.uplink} root {tbf()}"
        )
        self.core.run(forward, "ip route add 10.0.0.0/16 via 10.1.0.1")
        self.store.run("ip route add default via 10.2.0.1")
        (folder / "nginx.conf").write_text(NGINX.format(store=STORE, port=STORE_PORT))
        self.store.start("nginx", "-p", folder, "-c", "nginx.conf", "-e", "errors.log")
        wait_for(self.store, STORE, STORE_PORT)

    def ebbline(self, host, *arguments, until):
        """Start an `ebbline` command, and wait for it to log `until`."""
        log = self.folder / f"{arguments[0]}.log"
        with log.open("w") as file:
            process = host.start(sys.executable, "-m", "ebbline", *arguments, stdout=PIPE, stderr=file)
        while f'"{until}"' not in log.read_text():
            if process.poll() is not None:
                raise SystemExit(log.read_text())
            time.sleep(0.1)


def tbf(rate_bps=CAPACITY_BPS):
    return f"tbf rate {rate_bps:.0f}bit burst {max(rate_bps / 8 * 0.004, 3028):.0f} latency {QUEUE_MS}ms"


def wait_for(host, address, port):
    for _ in range(300):
        with host.entered(), socket.socket() as probe:
            if probe.connect_ex((address, port)) == 0:
                return
        time.sleep(0.1)
    raise SystemExit(f"nothing listens on {address}:{port}")
