"""Opens the viewer inside a real TensorBoard."""

import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
from playwright.sync_api import expect

from serving import Server
from support.jobs import free_port
from support.viewer import cells, region
from support.xplane import gpu_job

pytest_plugins = ["support.viewer"]
pytestmark = pytest.mark.slow


@contextmanager
def tensorboard(*arguments):
    # Its data server is a program of its own, which these tests have no use for.
    command = [Path(sys.executable).parent / "tensorboard", "--load_fast=false", *arguments]
    command += ["--host", "127.0.0.1", "--port", str(free_port())]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            line = next(line for line in process.stderr if "CTRL+C" in line)
            yield Server(re.search(r"http://\S+", line)[0], process.pid)
        finally:
            process.kill()


def servers_of(board):
    return [child for child in psutil.Process(board.pid).children() if child.name() == "stepscope"]


def test_the_whole_viewer_is_a_tab_under_a_path_prefix(browser, tmp_path):
    gpu_job().write(tmp_path / "job" / "plugins" / "profile" / "2026_01_01_00_00_00")
    with tensorboard("--logdir", tmp_path, "--path_prefix", "/team/board") as board:
        context = browser.new_context()
        # TensorBoard's own page asks for fonts from elsewhere.
        context.route(re.compile(r"^https?://(?!127\.0\.0\.1)"), lambda route: route.abort())
        page = context.new_page()
        page.goto(board.link)
        page.get_by_role("tab", name="Stepscope").click()
        viewer = page.frame_locator("iframe").frame_locator("iframe")
        expect(cells(region(viewer, "Top ops"), "op")).to_have_text(["dense/MatMul", "dense/Relu"])
        viewer.get_by_label("Timeline", exact=True).click()
        expect(viewer.locator(".tracks canvas[aria-busy=false]")).to_be_visible()
        viewer.get_by_label("SQL", exact=True).click()
        viewer.get_by_role("textbox").fill(f"SELECT count(*) AS n FROM steps -- {'x' * 9000}")
        viewer.get_by_role("button", name="Run").click()
        expect(cells(viewer, "n")).to_have_text(["4"])
        assert context.cookies() == []
        context.close()


def test_its_server_starts_on_first_use_answers_only_the_plugin_and_ends_with_it(tmp_path):
    gpu_job().write(tmp_path / "a")
    private = gpu_job().write(tmp_path / "private")
    api = "/data/plugin/stepscope/viewer/api"
    with tensorboard("--logdir_spec", f"first:{tmp_path / 'a'},{tmp_path / 'later'}") as board:
        assert board.fetch("/data/plugins_listing").json()["stepscope"]["enabled"]
        assert servers_of(board) == []
        assert len(board.fetch(f"{api}/captures").json()["captures"]) == 1
        assert board.fetch(f"{api}/report?path={private}").status == 403
        assert board.fetch(f"{api}/report", Origin="http://elsewhere.test").status == 403
        (first,) = servers_of(board)
        (listening,) = (each.laddr for each in first.net_connections() if each.status == "LISTEN")
        assert Server(f"http://127.0.0.1:{listening.port}", 0).get("report").status == 401
        first.kill()
        while first.status() != psutil.STATUS_ZOMBIE or first.num_threads() > 1:
            pass
        assert board.fetch(f"{api}/report").status == 200
        (second,) = servers_of(board)
    _, alive = psutil.wait_procs([second], timeout=5)
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in alive)
