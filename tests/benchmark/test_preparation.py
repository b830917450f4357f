"""Preparation of a miniature `ami` repository, served by a local HTTP server."""

import io
import json
import shutil
import tarfile
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from pylsaspk import InputError
from pylsaspk.benchmark import preparation, recipes
from pylsaspk.benchmark.preparation import prepare_task
from pylsaspk.benchmark.protocol_files import compute_fingerprint
from pylsaspk.benchmark.runner import run_benchmark
from pylsaspk.benchmark.tasks import TASKS


def make_archive(word="okay", extra_members=()):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for meeting in (f"ES200{team}{part}" for team in range(3) for part in "abc"):
            turns = [
                {"speaker": role, "content": f"{word} {{vocalsound}} {meeting} {role}"}
                for role in ("Project Manager", "Marketing")
            ]
            content = json.dumps({"meeting_transcripts": turns})
            archive.writestr(f"QMSum-1/data/Product/all/{meeting}.json", content)
        for name in extra_members:
            archive.writestr(name, "extra")
    return stream.getvalue()


class ArchiveHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.request_paths.append(self.path)
        self.send_response(self.server.status)
        self.send_header("Content-Length", len(self.server.content) + self.server.missing_bytes)
        self.end_headers()
        self.wfile.write(self.server.content)

    def log_message(self, *arguments):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """Serve the archive on the loopback interface, and give `ami` its fingerprint."""
    Path("expected/data").mkdir(parents=True)
    recipes.prepare_ami(zipfile.Path(io.BytesIO(make_archive()), "QMSum-1/"), Path("expected"))
    task = replace(TASKS["ami"], fingerprint=compute_fingerprint(Path("expected")))
    monkeypatch.setitem(TASKS, "ami", task)
    with HTTPServer(("127.0.0.1", 0), ArchiveHandler) as server:
        vars(server).update(status=200, content=make_archive(), missing_bytes=0, request_paths=[])
        origin = f"http://127.0.0.1:{server.server_port}"
        url = preparation.ARCHIVE_URL.replace("https://github.com", origin)
        assert url.startswith(origin)
        monkeypatch.setattr(preparation, "ARCHIVE_URL", url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def list_cached_files():
    return [path for path in Path("cache").rglob("*") if path.is_file()]


def test_prepare_downloads_pinned_commit_once_and_repairs_modified_task(server):
    transcript = prepare_task("ami") / "data" / "ES2000a_PM.txt"
    transcript.write_text("modified")
    with pytest.raises(InputError, match="was modified"):
        run_benchmark("ami")
    prepare_task("ami")
    assert transcript.read_text() == "okay ES2000a Project Manager\n"
    assert server.request_paths == [f"/Yale-LILY/QMSum/archive/{TASKS['ami'].commit}.zip"]
    entries = run_benchmark("ami", lambda text: [1, len(text)])["results"]
    assert [(entry["condition"], entry["version"]) for entry in entries] == [
        ("default", 1),
        ("same-role", 1),
    ]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"status": 404}, "cannot download .* 404"),
        ({"missing_bytes": 100}, "cannot download"),
        ({"content": b"<html>"}, "did not return a complete zip archive"),
    ],
)
def test_failed_download_caches_nothing_and_can_be_repeated(server, monkeypatch, fault, message):
    with monkeypatch.context() as patch:
        for name, value in fault.items():
            patch.setattr(server, name, value)
        with pytest.raises(InputError, match=message):
            prepare_task("ami")
    assert not list_cached_files()
    assert (prepare_task("ami") / "trials").exists()


def test_interrupted_recipe_leaves_no_task_and_keeps_download(server, monkeypatch):
    def interrupt_recipe(source, directory):
        recipes.prepare_ami(source, directory)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setitem(recipes.RECIPES, "ami", interrupt_recipe)
        with pytest.raises(KeyboardInterrupt):
            prepare_task("ami")
    assert not TASKS["ami"].directory.exists()
    assert (prepare_task("ami") / "trials").exists()
    assert len(server.request_paths) == 1


@pytest.mark.parametrize("source", ["source.zip", "source.tar.gz", "QMSum-1"])
def test_prepare_from_source_does_not_download(server, source):
    Path("source.zip").write_bytes(make_archive(extra_members=["__MACOSX/._QMSum-1"]))
    zipfile.ZipFile("source.zip").extractall()
    shutil.make_archive("source", "gztar", base_dir="QMSum-1")
    assert compute_fingerprint(prepare_task("ami", Path(source))) == TASKS["ami"].fingerprint
    assert not server.request_paths


def test_prepare_writes_no_archive_member_to_disk(server, tmp_path):
    server.content = make_archive(extra_members=["QMSum-1/../../outside", "QMSum-1/unused"])
    prepare_task("ami")
    assert not {"outside", "unused"} & {path.name for path in tmp_path.rglob("*")}


def test_prepare_rejects_tar_member_outside_destination(tmp_path):
    with tarfile.open("source.tar", "w") as archive:
        archive.addfile(tarfile.TarInfo("../../outside"))
    with pytest.raises(InputError, match="outside the destination"):
        prepare_task("ami", Path("source.tar"))
    assert not list(tmp_path.rglob("outside"))


def test_prepare_rejects_truncated_tar_archive():
    zipfile.ZipFile(io.BytesIO(make_archive())).extractall()
    path = Path(shutil.make_archive("source", "gztar", base_dir="QMSum-1"))
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(InputError, match="cannot read"):
        prepare_task("ami", path)
    assert not list_cached_files()


@pytest.mark.parametrize(
    ("content", "message"),
    [(make_archive("changed"), "has the fingerprint"), (b"text", "cannot read source.zip")],
    ids=["other data", "not an archive"],
)
def test_prepare_rejects_wrong_source(content, message):
    Path("source.zip").write_bytes(content)
    with pytest.raises(InputError, match=message):
        prepare_task("ami", Path("source.zip"))
    assert not list_cached_files()
