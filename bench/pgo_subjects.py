"""The programs that PGO is measured on. Each takes an input and a number of rounds, and prints a checksum."""

import json
import random
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Callable

from harness import ROOT, SUBJECTS, WORK, Command, building, run

FOLDER = WORK / "gains"
DUKTAPE = Path("/usr/share/duktape")
LICENSES = Path("/usr/share/common-licenses")


@dataclass
class Subject:
    name: str
    driver: str
    rest: Command  # of the compiler's arguments
    training: Path
    timed: Path
    timed_rounds: int

    @property
    def folder(self) -> Path:
        return FOLDER / self.name.lower()


def debian_source(package: str, prepare: str) -> Path:
    """A source package of Debian 12, after a shell command in its folder."""
    tree, draft = FOLDER / "sources" / package, FOLDER / "sources" / "draft"
    with building:
        if not tree.exists():
            shutil.rmtree(draft, ignore_errors=True)
            run([ROOT / "scripts" / "unpack-debian", draft / "apt", "bookworm", "source", draft, package])
            run(["env", "-C", draft / package, "sh", "-c", prepare])
            (draft / package).rename(tree)
    return tree


def sqlite_source() -> Path:
    return debian_source("sqlite3", "./configure --disable-tcl && make sqlite3.c")


def words(chance: random.Random, most: int) -> str:
    letters = "etaoinshrdlucmfwypvbg" * 8 + 'é"\n'
    return " ".join("".join(chance.choices(letters, k=chance.randint(2, 9))) for _ in range(chance.randint(1, most)))


def order(chance: random.Random) -> object:
    return {
        "number": chance.randrange(10**7),
        "customer": {"name": words(chance, 2), "street": words(chance, 3), "member": chance.random() < 0.3},
        "items": [
            {"article": words(chance, 4), "count": chance.randint(1, 20), "price": chance.randrange(20000) / 100}
            for _ in range(chance.randint(1, 4))
        ],
        "note": words(chance, 12) if chance.random() < 0.5 else None,
    }


def post(chance: random.Random) -> object:
    return {
        "id": chance.randrange(10**12),
        "author": {"handle": words(chance, 1), "followers": chance.randrange(5000), "verified": chance.random() < 0.1},
        "text": words(chance, 16),
        "tags": [words(chance, 1) for _ in range(chance.randint(0, 5))],
        "place": [round(chance.uniform(-90, 90), 4) for _ in range(2)] if chance.random() < 0.6 else None,
        "replies": [{"by": words(chance, 2), "score": chance.randint(-5, 300)} for _ in range(chance.randint(0, 3))],
    }


def document(make: Callable[[random.Random], object]) -> Path:
    path = FOLDER / f"{make.__name__}s.json"
    chance = random.Random(1)
    FOLDER.mkdir(parents=True, exist_ok=True)
    text = json.dumps([make(chance) for _ in range(400)], ensure_ascii=False, indent=1)
    with building:
        if not path.exists():
            path.write_text(text, encoding="utf-8")
    return path


def duktape() -> Subject:
    rest: Command = [f"-I{DUKTAPE}", DUKTAPE / "duktape.c", "-lm"]
    return Subject("Duktape", "interpreter.c", rest, SUBJECTS / "library.js", SUBJECTS / "railway.js", 6)


def nlohmann_json() -> Subject:
    return Subject("JSON", "documents.cpp", [], document(order), document(post), 4)


def sqlite() -> Subject:
    tree = sqlite_source()
    rest: Command = ["-DSQLITE_THREADSAFE=0", "-DSQLITE_OMIT_LOAD_EXTENSION", f"-I{tree}", tree / "sqlite3.c"]
    return Subject("SQLite", "database.c", rest, SUBJECTS / "shop.sql", SUBJECTS / "forum.sql", 1)


def stb() -> Subject:
    covers = sqlite_source() / "www" / "images" / "books"
    return Subject("stb", "images.c", ["-lm"], covers / "owens.jpg", covers / "newman.jpg", 1)


def tinycc() -> Subject:
    tree = debian_source("tcc", "./configure")
    paths = [f'-DCONFIG_TCCDIR="{tree}"', '-DCONFIG_TRIPLET="x86_64-linux-gnu"']
    rest: Command = ["-D_GNU_SOURCE=", *paths, f"-I{tree}", tree / "libtcc.c", "-ldl", "-pthread"]
    return Subject("TinyCC", "compiler.c", rest, DUKTAPE / "duktape.c", sqlite_source() / "shell.c", 1)


def xpressive() -> Subject:
    rest: Command = ["-Wno-enum-constexpr-conversion"]  # which clang 19 makes an error, in Boost 1.74
    return Subject("Xpressive", "patterns.cpp", rest, LICENSES / "GPL-3", LICENSES / "MPL-1.1", 6)


def box2d() -> Subject:
    tree = debian_source("box2d", "true")
    rest: Command = [f"-I{tree}/include", f"-I{tree}/src", *sorted(tree.glob("src/*/*.cpp"))]
    return Subject("Box2D", "physics.cpp", rest, SUBJECTS / "quarry.txt", SUBJECTS / "harbour.txt", 1)


def all_subjects() -> list[Subject]:
    """ringside is tuned on the first five. The last two are only measured."""
    return [duktape(), nlohmann_json(), sqlite(), stb(), xpressive(), tinycc(), box2d()]
