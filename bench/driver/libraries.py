"""The installed MPI libraries: where they are, and how each compiles and launches a program."""
import os
import subprocess
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

BENCH = Path(__file__).resolve().parents[1]
BUILD_DIR = Path(os.environ.get("BUILD_DIR", BENCH.parent / "build")).resolve()
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ch3rma"

# None of these tunes anything. conda-forge's wrappers would look for conda's own compiler.
ENVIRONMENT = {
    "CH3RMA_REQUIRE": "1",
    "MPICH_CC": "gcc",
    "OMPI_CC": "gcc",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
}


class Failure(Exception):
    """A library did not compile, start or finish something."""


def environment() -> dict[str, str]:
    """Without LD_LIBRARY_PATH, which could give one MPI's program another's libmpi."""
    return {key: value for key, value in os.environ.items() if key != "LD_LIBRARY_PATH"} | ENVIRONMENT


def output_of(*command: str | Path) -> str:
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True,
                              errors="replace", env=environment(), timeout=120, check=False)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Failure(str(error)) from error
    if done.returncode:
        raise Failure(f"{command[0]}: {done.stderr.strip()[-400:]}")
    return done.stdout


@dataclass(frozen=True)
class Library:
    name: str
    prefix: Path
    suffix: str = ""  # Debian keeps its libraries apart as mpicc.mpich and mpicc.openmpi

    def tool(self, name: str) -> Path:
        return self.prefix / "bin" / (name + self.suffix)

    def is_installed(self) -> bool:
        return self.tool("mpicc").exists() and self.tool("mpiexec").exists()

    @cached_property
    def macros(self) -> str:
        return output_of(self.tool("mpicc"), "-E", "-dM", BENCH / "harness.h")

    def launcher(self, ranks: int) -> list[str]:
        """Gives each rank a CPU of its own if there are enough, and otherwise binds none."""
        bound = ranks <= len(os.sched_getaffinity(0))
        if "#define OPEN_MPI " in self.macros:
            options = ["--oversubscribe", "--bind-to", "hwthread" if bound else "none"]
        elif "#define MVAPICH2_VERSION " in self.macros:  # it binds ranks by itself
            options = [] if bound else ["-genv", "MV2_ENABLE_AFFINITY", "0"]
        else:
            options = ["-bind-to", "core" if bound else "none"]
        return [str(self.tool("mpiexec")), *options, "-n", str(ranks)]


@cache
def compiled(library: Library, source: str, *flags: str) -> Path:
    program = BUILD_DIR / "programs" / "bench" / library.name / source
    program.parent.mkdir(parents=True, exist_ok=True)
    rpath = [] if library.suffix else ["-Xlinker", f"-rpath={library.prefix}/lib"]
    output_of(library.tool("mpicc"), "-O2", *flags, BENCH / f"{source}.c", "-o", program, *rpath)
    return program


def installed_peers() -> list[Library]:
    known = [Library("stock", BUILD_DIR / "stock"),
             Library("debian-mpich", Path("/usr"), ".mpich"),
             Library("debian-openmpi", Path("/usr"), ".openmpi"),
             *(Library(folder.name, folder) for folder in sorted(CACHE.glob("peers/*")))]
    return [library for library in known if library.is_installed()]
