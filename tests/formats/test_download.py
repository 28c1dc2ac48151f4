import gzip
import hashlib
import http.server
import shutil
import ssl
import subprocess
import threading

import pytest

import gluonx as mx
from gluonx.formats import _download
from gluonx.gluon import utils

BODY = b"weights" * 1000
SHA1 = hashlib.sha1(BODY).hexdigest()


@pytest.fixture
def server(monkeypatch):
    """A loopback server that commits the faults in its list ``faults``, one a request, and then behaves."""
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(_download, "_FIRST_PAUSE_SECONDS", 0)
    finished = threading.Event()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            served.paths.append(self.path)
            fault = served.faults.pop(0) if served.faults else None
            if fault == "silent":
                finished.wait(30)
            elif isinstance(fault, int):
                self.send_error(fault)
            else:
                body = gzip.compress(BODY) if fault == "gzip" else BODY
                self.send_response(200)
                self.send_header("Content-Length", str(len(body)))
                self.send_header("Content-Encoding", "gzip" if fault == "gzip" else "identity")
                self.end_headers()
                self.wfile.write({"short": BODY[:100], "wrong": BODY[::-1]}.get(fault, body))

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as served:
        served.faults, served.paths, served.url = [], [], f"http://127.0.0.1:{served.server_port}/net.params"
        threading.Thread(target=served.serve_forever, args=(0.01,), daemon=True).start()
        yield served
        finished.set()
        served.shutdown()


def test_a_download_outlasts_every_passing_fault(server, tmp_path):
    server.faults += ["short", 503, "wrong", 429]
    target = tmp_path / "new" / "folder" / "file"
    assert utils.download(server.url, target, sha1_hash=SHA1.upper(), retries=4) == str(target)
    assert target.read_bytes() == BODY
    assert list(target.parent.iterdir()) == [target]


@pytest.mark.parametrize(
    ("fault", "message", "requests"),
    [("short", "100 bytes read, 6900 more", 2), ("wrong", f"not {SHA1}", 2), (500, "500", 2), (404, "404", 1)],
)
def test_a_failed_download_leaves_the_old_file(server, tmp_path, fault, message, requests):
    server.faults += [fault] * 3
    target = tmp_path / "net.params"
    target.write_bytes(b"old")
    with pytest.raises(RuntimeError, match=rf"net\.params.*{message}"):
        utils.download(server.url, tmp_path, sha1_hash=SHA1, retries=1)
    assert (len(server.paths), target.read_bytes(), list(tmp_path.iterdir())) == (requests, b"old", [target])


def test_a_content_encoding_is_undone(server, tmp_path):
    server.faults.append("gzip")
    utils.download(server.url, tmp_path, retries=0)
    assert (tmp_path / "net.params").read_bytes() == BODY


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
@pytest.mark.parametrize("variable", ["REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"])
def test_a_certificate_is_trusted_only_if_the_environment_names_it(server, tmp_path, monkeypatch, capsys, variable):
    key, certificate = str(tmp_path / "key.pem"), str(tmp_path / "certificate.pem")
    make = "openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    server.get_request = lambda: (tls.wrap_socket(server.socket.accept()[0], server_side=True), ("127.0.0.1", 0))
    url = server.url.replace("http", "https")
    for name in _download._BUNDLE_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(OSError, match="REQUESTS_CA_BUNDLE"):
        utils.download(url, tmp_path)
    assert "Trying again" not in capsys.readouterr().out
    monkeypatch.setenv(variable, certificate)
    utils.download(url, tmp_path, retries=0)
    assert (tmp_path / "net.params").read_bytes() == BODY


def test_a_silent_server_times_out(server, tmp_path, monkeypatch):
    monkeypatch.setattr(_download, "_SILENCE_SECONDS", 0.1)
    server.faults.append("silent")
    with pytest.raises(OSError, match="timed out"):
        utils.download(server.url, tmp_path, retries=0)
    assert not list(tmp_path.iterdir())


def test_an_existing_file_is_fetched_again_only_on_request(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert utils.download(server.url) == utils.download(server.url, sha1_hash=SHA1) == "net.params"
    assert len(server.paths) == 1
    with pytest.warns(UserWarning, match="Unverified HTTPS"):
        utils.download(server.url, overwrite=True, verify_ssl=False)
    assert len(server.paths) == 2
    assert utils.check_sha1("net.params", SHA1)
    assert not utils.check_sha1("net.params", SHA1[::-1])


def test_names_are_escaped_once(server, tmp_path):
    utils.download(f"{server.url}/é b%20c", tmp_path / "file")
    assert server.paths == ["/net.params/%C3%A9%20b%20c"]


def test_bad_arguments_fetch_nothing(server, tmp_path):
    for url, retries, message in [(server.url, -1, "negative"), (f"{server.url}/", 0, "file name"), ("a.b", 0, "http")]:
        with pytest.raises(AssertionError, match=message):
            utils.download(url, tmp_path, retries=retries)
    assert not server.paths


def test_the_environment_names_the_repository_and_the_data_folder(tmp_path, monkeypatch):
    (tmp_path / "models").mkdir()
    (tmp_path / "models" / "a.zip").write_bytes(BODY)
    monkeypatch.setenv("MXNET_GLUON_REPO", tmp_path.as_uri())
    monkeypatch.setenv("MXNET_HOME", str(tmp_path))
    utils.download(utils._get_repo_file_url("models", "a.zip"), mx.base.data_dir())
    assert (tmp_path / "a.zip").read_bytes() == BODY
