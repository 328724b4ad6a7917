"""What `make install` and `make package` put in place works by itself."""

import re
from pathlib import Path

from library import BUILD
import pytest
from tools import ROOT, need, program, run


def assert_works(prefix):
    tool = prefix / "bin" / "ringside"
    run(tool, "record", "--", program("split.c"), 100)
    assert "parse" in run(tool, "report").stdout
    run(tool, "flame", "-o", "page.html")
    assert "parse" in Path("page.html").read_text()
    assert "ingest" in run(prefix / "bin" / "ringside-fleet", "--help").stdout
    for name in "man/man1/ringside-flame.1", "man/man3/ringside_trace.3", "bash-completion/completions/ringside":
        assert (prefix / "share" / name).is_file()


def test_install_honours_prefix_and_destdir(folder):
    need("cmake")
    run("env", f"DESTDIR={folder}/stage", "cmake", "--install", BUILD, "--prefix", "/opt/ringside")
    prefix = folder / "stage" / "opt" / "ringside"
    assert_works(prefix)
    assert (prefix / "share/doc/ringside/examples/ringside.service").is_file()
    assert next(prefix.rglob("ringside.pc")).read_text().startswith("prefix=/opt/ringside\n")


@pytest.mark.slow
def test_the_package_depends_on_every_library_that_it_loads(folder):
    need("cpack", "dpkg-shlibdeps", "file")
    run("cpack", "-B", folder, cwd=BUILD)
    package = next(folder.glob("ringside_*.deb"))
    run("dpkg-deb", "--extract", package, "root")
    assert_works(folder / "root" / "usr")
    assert str(ROOT) not in next(folder.glob("root/**/ringside.pc")).read_text()
    depends = set(re.findall(r"(?:^|, )([^ ,\n]+)", run("dpkg-deb", "--field", package, "Depends").stdout))
    for library in re.findall(r"NEEDED.*\[(.*)\]", run("readelf", "-d", "root/usr/bin/ringside").stdout):
        assert depends & set(re.findall(r"(?m)^([^:]+):", run("dpkg", "--search", f"*/{library}").stdout)), library
