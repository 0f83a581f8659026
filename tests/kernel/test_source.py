import hashlib
import os
import pickle
import shutil
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest

from tegva.cli import main
from tegva.errors import InputError, TegvaError
from tegva.kernel import Kernel, fetch_kernel, fetching, indexes, load_kernel
from tests.pipeline.helpers import reserved_port

PUBLISHED_SHA256 = "eff57b75700e7472005785150c21f82b0c3d178ebceebe37e532794f23785aba"


@pytest.fixture
def folder(kernel_path, tmp_path):
    return shutil.copytree(kernel_path.parent, tmp_path / "my kérnel" / "temexd_mod")


def test_the_fetched_file_is_the_published_one(kernel_path, kernel):
    assert hashlib.sha256(kernel_path.read_bytes()).hexdigest() == kernel.sha256 == PUBLISHED_SHA256
    assert pickle.loads(pickle.dumps(kernel)) == kernel


def test_the_file_its_folder_and_a_zip_give_the_same_kernel(folder, kernel, tmp_path):
    archive = shutil.make_archive(tmp_path / "temexd_mod", "zip", folder.parent)
    with zipfile.ZipFile(archive, "a") as opened:
        opened.writestr("__MACOSX/temexd_mod/._temexd_mod.c", "not the kernel")
    renamed = shutil.copy(folder / "temexd_mod.c", folder / "temexd_mod (1).c")
    for path in (folder / "temexd_mod.c", renamed, folder, folder.parent, archive):
        assert load_kernel(path) == kernel


@pytest.mark.parametrize("encoding", ["latin-1", "utf-8", "utf-8-sig"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_converted_copy_is_accepted(folder, kernel, encoding, line_end):
    for file in folder.iterdir():
        file.write_text(file.read_text("latin-1"), encoding, newline=line_end)
    assert load_kernel(folder) == kernel


@pytest.mark.parametrize("name", ["temexd_mod.c", "teprob_mod.h"])
def test_an_edited_copy_is_refused_with_both_hashes(folder, name):
    original = (folder / name).read_bytes()
    edited = original.replace(b"double", b"float ", 1)
    (folder / name).write_bytes(edited)
    with pytest.raises(InputError, match="tegva kernel fetch") as refusal:
        load_kernel(folder)
    assert all(hashlib.sha256(content).hexdigest() in str(refusal.value) for content in (original, edited))


def test_source_that_bypassed_loading_never_reaches_a_compiler(kernel):
    with pytest.raises(InputError, match="is not the temexd_mod"):
        Kernel(kernel.source + b"int x;", kernel.header).address()


def test_what_is_missing_is_named(folder, tmp_path):
    (tmp_path / "cut.zip").write_bytes(b"PK\x03\x04")
    (tmp_path / "empty").mkdir()
    (folder / "teprob_mod.h").unlink()
    for path, message in [("absent.c", "No such file"), ("cut.zip", "not a zip"), ("empty", "holds no")]:
        with pytest.raises(InputError, match=message):
            load_kernel(tmp_path / path)
    with pytest.raises(InputError, match=r"teprob_mod\.h"):
        load_kernel(folder)


@pytest.fixture
def no_settings(tmp_path, monkeypatch):
    """Neither pip nor uv is configured."""
    for variable in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
        monkeypatch.delenv(variable)
    (tmp_path / "uv.toml").touch()
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("UV_CONFIG_FILE", str(tmp_path / "uv.toml"))


@pytest.fixture
def local_index(folder, no_settings, tmp_path, monkeypatch):
    """An empty cache, and a folder as the only place to find packages."""
    (tmp_path / "index").mkdir()
    monkeypatch.setenv("TEGVA_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PIP_FIND_LINKS", (tmp_path / "index").as_uri())
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    return tmp_path / "index"


@pytest.fixture
def mirror(folder, tmp_path, monkeypatch):
    """The URL of an index whose archive has the kernel, and build code that would leave a file if it ran."""
    (folder.parent / "setup.py").write_text(f"open({str(tmp_path / 'built')!r}, 'w')")
    archive = Path(shutil.make_archive(tmp_path / "mirror" / "tep-studio" / "tep_studio-0.2.0", "gztar", folder.parent))
    (archive.parent / "index.html").write_text(f'<a href="{archive.name}">{archive.name}</a>')
    monkeypatch.setattr(fetching, "ARCHIVE_SHA256", hashlib.sha256(archive.read_bytes()).hexdigest())
    return (tmp_path / "mirror").as_uri()


def test_fetch_refuses_another_archive_and_says_when_there_is_none(folder, local_index):
    with pytest.raises(TegvaError, match="no index offers it"):
        fetch_kernel()
    shutil.make_archive(local_index / "tep_studio-0.2.0", "gztar", folder.parent)
    with pytest.raises(TegvaError, match="another file"):
        fetch_kernel()


def test_fetch_mends_a_damaged_copy_and_needs_no_index_for_a_good_one(folder, kernel, local_index, monkeypatch):
    archive = local_index / "tep_studio-0.2.0.tar.gz"
    shutil.make_archive(local_index / "tep_studio-0.2.0", "gztar", folder.parent)
    monkeypatch.setattr(fetching, "ARCHIVE_SHA256", hashlib.sha256(archive.read_bytes()).hexdigest())
    fetch_kernel().write_text("damaged")
    assert load_kernel(fetch_kernel()) == kernel
    archive.unlink()
    assert load_kernel(fetch_kernel()) == kernel


def test_the_indexes_of_pip_and_uv_are_passed_on(no_settings, tmp_path, monkeypatch):
    assert indexes.index_settings().uses_default_index
    (tmp_path / "pip.conf").write_text(
        "[global]\nquiet = 1\nindex-url = file:///no\nfind-links =\n  one\n  two\n"
        "[download]\nindex-url = file:///from-pip\n[install]\nindex-url = file:///no\n"
    )
    (tmp_path / "uv.toml").write_text('[[index]]\nurl = "file:///from-uv"\ndefault = true\n')
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", "file:///a file:///b")
    monkeypatch.setenv("UV_INDEX", "lab=file:///from-variable")
    settings = indexes.index_settings()
    assert settings.index_urls == [f"file:///{place}" for place in ("from-variable", "from-uv", "from-pip", "a", "b")]
    assert settings.find_links == ["one", "two"]
    assert not settings.uses_default_index


def test_a_mirror_that_is_down_gives_way_to_the_next(folder, local_index, mirror, monkeypatch):
    with reserved_port() as holder:
        monkeypatch.setenv("PIP_INDEX_URL", f"http://127.0.0.1:{holder.getsockname()[1]}/simple")
        monkeypatch.setenv("PIP_EXTRA_INDEX_URL", mirror)
        monkeypatch.delenv("PIP_NO_INDEX")
        assert fetch_kernel().read_bytes() == (folder / "temexd_mod.c").read_bytes()


def test_a_named_index_is_the_only_one_and_no_build_code_runs(
    kernel, local_index, mirror, tmp_path, monkeypatch, capsys
):
    monkeypatch.setenv("PIP_FIND_LINKS", f"{mirror}/tep-studio")
    with pytest.raises(TegvaError, match="--index-url"):
        fetch_kernel(index_url=local_index.as_uri())
    with pytest.raises(InputError, match="must begin with"):
        fetch_kernel(index_url="mirror/simple")
    monkeypatch.delenv("PIP_FIND_LINKS")
    with suppress(SystemExit):
        main(["kernel", "fetch", "--index-url", mirror])
    assert load_kernel(capsys.readouterr().out.strip()) == kernel
    assert not (tmp_path / "built").exists()
