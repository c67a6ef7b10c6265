"""The tab behind nginx, on loopback."""

import shutil
import socket
import subprocess
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.support.tensorboard import until

# Browsers send `Sec-Fetch-Site` to 127.0.0.1 over plain http too, which they do not do under a foreign name.
CONFIG = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{}}
http {{
  access_log off;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  server {{
    listen 127.0.0.1:{https} ssl; ssl_certificate cert.pem; ssl_certificate_key key.pem;
    location /board/ {{ proxy_pass {board}; proxy_set_header Host board.test; }}
  }}
  server {{
    listen 127.0.0.1:{http};
    location /board/ {{ proxy_pass {board}; proxy_set_header Host board.test; proxy_set_header Sec-Fetch-Site ""; }}
  }}
}}
"""


@pytest.fixture
def proxied(board, tmp_path):
    """Stands for the board under each scheme."""
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        ports = {"https": first.getsockname()[1], "http": second.getsockname()[1]}
    certify = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=board.test -keyout key.pem -out cert.pem"
    subprocess.run(certify.split(), cwd=tmp_path, check=True, capture_output=True)
    (tmp_path / "nginx.conf").write_text(CONFIG.format(board=board.url, **ports))
    command = [shutil.which("nginx") or "/usr/sbin/nginx", "-p", tmp_path, "-c", "nginx.conf"]
    with subprocess.Popen(command) as nginx:
        try:
            until((tmp_path / "nginx.pid").exists, 20)
            urls = {scheme: f"{scheme}://127.0.0.1:{port}/board/" for scheme, port in ports.items()}
            same = {"run_id": board.run_id, "process": board.process}
            yield {scheme: SimpleNamespace(url=url, **same) for scheme, url in urls.items()}
        finally:
            nginx.terminate()


def test_an_https_proxy_under_any_name_needs_no_setting(window, proxied, training, tmp_path):
    tab = window(proxied["https"], ignore_https_errors=True).open(training.run)
    assert tab.export() == "Exported and verified"
    assert training.found_in(tab.download(tmp_path)) == ("epoch-1.keras", 0)
    tab.page.close()


def test_over_plain_http_a_foreign_name_is_refused_with_the_flag_that_allows_it(window, proxied):
    tab = window(proxied["http"]).open()
    expect(tab.role("alert")).to_contain_text("--onnx_names_allow_host board.test")
    expect(tab.role("combobox", "Run").get_by_role("option")).to_have_count(0)
    tab.errors[:] = [error for error in tab.errors if "403" not in error]
    tab.page.close()
