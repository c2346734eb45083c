import shutil
import subprocess

import pytest


@pytest.fixture
def make_broker(tmp_path):
    pytest.importorskip("paho.mqtt")
    from examples.live_sensors import MOSQUITTO, Broker

    if MOSQUITTO is None:
        pytest.skip("Mosquitto is not installed")
    return lambda *settings, **options: Broker(tmp_path, *settings, **options)


@pytest.fixture
def broker(make_broker):
    with make_broker("allow_anonymous true\nset_tcp_nodelay true") as running:
        yield running


@pytest.fixture
def mutual(tmp_path, make_broker):
    """A broker that requires a client certificate, from an authority with no key usage."""
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed")
    new_key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    (tmp_path / "names").write_text("subjectAltName=IP:127.0.0.1")
    commands = [f"req -x509 {new_key} -subj /CN={n} -keyout {n}.key -out {n}.crt" for n in "ab"]
    for name in ("server", "client"):
        commands += [
            f"req {new_key} -subj /CN={name} -keyout {name}.key -out request",
            f"x509 -req -in request -CA a.crt -CAkey a.key -set_serial {len(commands)} "
            f"-extfile names -out {name}.crt",
        ]
    for command in commands:
        subprocess.run(["openssl", *command.split()], cwd=tmp_path, check=True, capture_output=True)
    files = {"cafile": "a.crt", "certfile": "server.crt", "keyfile": "server.key"}
    settings = [f"{key} {tmp_path / name}" for key, name in files.items()]
    settings += ["require_certificate true", "use_identity_as_username true"]
    with make_broker("\n".join(settings)) as broker:
        yield broker
