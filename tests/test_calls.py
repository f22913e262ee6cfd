"""No file of the backend calls itself through other files. The symbols of the host build's objects tell."""

import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
OBJECTS = ROOT / "build/host/CMakeFiles/rvgraph_objects.dir"


def objects_of(folder):
    return [OBJECTS / f"{source.relative_to(ROOT)}.o" for source in (ROOT / folder).rglob("*.c")]


def symbols(objects, option):
    """Each (object, name of an external symbol)."""
    listing = subprocess.check_output(["nm", "--print-file-name", "--extern-only", option, *objects], text=True)
    return [(Path(line.rpartition(":")[0]), line.split()[-1]) for line in listing.splitlines()]


def uses(objects):
    """For each object, those whose functions or data it refers to."""
    definer = {name: path for path, name in symbols(objects, "--defined-only")}
    used = {path: set() for path in objects}
    for path, name in symbols(objects, "--undefined-only"):
        if name in definer:
            used[path].add(definer[name])
    return used


def circle_through(start, used):
    """The names of the files on a shortest way from `start` back to it, or None."""
    ways, seen = [[start]], set()
    for way in ways:
        if start in used[way[-1]]:
            return " -> ".join(path.stem for path in [*way, start])
        ways += [[*way, path] for path in sorted(used[way[-1]] - seen)]
        seen |= used[way[-1]]
    return None


def test_no_file_of_the_backend_is_in_a_circle():
    backend = objects_of("src/backend_dnnl")
    used = uses([path for path in objects_of("src") if path in backend or path.exists()])
    assert any(used[path] for path in backend)
    assert [circle for path in backend if (circle := circle_through(path, used))] == []


def test_a_circle_is_seen(tmp_path):
    for name, callee in {"a": "b", "b": "c", "c": "a", "d": "a"}.items():
        (tmp_path / f"{name}.c").write_text(f"void {callee}(void); void {name}(void) {{ {callee}(); }}")
        subprocess.check_call(["cc", "-c", f"{name}.c", "-o", f"{name}.c.o"], cwd=tmp_path)
    used = uses(list(tmp_path.glob("*.o")))
    assert circle_through(tmp_path / "a.c.o", used) == "a.c -> b.c -> c.c -> a.c"
    assert circle_through(tmp_path / "d.c.o", used) is None
