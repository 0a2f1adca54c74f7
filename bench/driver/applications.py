"""Debian's ARMCI-MPI and NWChem, as Debian built them, beside stock CH3 and Open MPI."""
import re
import subprocess
import tempfile
import time
from pathlib import Path

from .libraries import BENCH, CACHE, Failure, Library, environment
from .rounds import Column, Times
from .targets import Verdict
from .timed import Plan, print_leads

ENERGY_TOLERANCE = 1e-8  # hartree


def _unpacked(name: str, *packages: str) -> Path:
    script = '. "$0"; folder=$1; shift; cached "$folder" unpack_debian "$@"'
    if subprocess.run(["bash", "-c", script, BENCH.parent / "maint/lib.sh", CACHE / name, *packages],
                      check=False).returncode:
        raise Failure(f"cannot get Debian's {' '.join(packages)}")
    return CACHE / name / "usr"


def _libraries(plan: Plan) -> list[tuple[Library, str]]:
    """Each with the name of its binary interface in Debian's packages."""
    interfaces = {"stock": "mpich", "debian-openmpi": "openmpi"}
    return [(plan.subject, "mpich"), *((peer, interfaces[peer.name]) for peer in plan.peers if peer.name in interfaces)]


def armci(plan: Plan) -> list[Verdict]:
    """ARMCI-MPI's patch and counter calls, against stock CH3 and Open MPI"""
    usr = _unpacked("armci", "libarmci-mpi-dev")
    columns = [Column(library.name, library, "armci/calls", required=library == plan.subject,
                      flags=(f"-I{usr}/include", *(f"-Wl,--whole-archive,{archive},--no-whole-archive"
                                                   for archive in usr.glob(f"lib/*/libarmci-{interface}.a"))))
               for library, interface in _libraries(plan)]
    print_leads("ARMCI-MPI", plan.time(columns))
    return []


def _run_nwchem(library: Library, interface: str, method: str) -> tuple[float, float]:
    """Gives the job's nanoseconds and its energy."""
    scalapack = f"libscalapack-{interface}2.2"
    usr = _unpacked("nwchem" if interface == "mpich" else "nwchem-openmpi",
                    f"nwchem-{interface}", "nwchem-data", scalapack)
    folders = [library.prefix / "lib", *(file.parent for file in usr.glob("lib/*/libscalapack*"))]
    settings = {"LD_LIBRARY_PATH": ":".join(map(str, folders)), "OMP_NUM_THREADS": "1",
                "NWCHEM_BASIS_LIBRARY": f"{usr}/share/nwchem/libraries/"}
    command = [*library.launcher(2), f"{usr}/bin/nwchem.{interface}", f"{BENCH.parent}/test/nwchem/{method}.nw"]
    with tempfile.TemporaryDirectory(prefix="ch3rma-bench.") as folder:
        start = time.monotonic_ns()
        done = subprocess.run(command, cwd=folder, env=environment() | settings, stdin=subprocess.DEVNULL,
                              capture_output=True, text=True, errors="replace", check=False)
        took = time.monotonic_ns() - start
    energies = re.findall(rf"Total {method.upper()} energy *[=:] *(\S+)", done.stdout)
    if done.returncode or not energies:
        raise Failure(f"{library.name} failed {method}: {done.stderr.strip()[-200:]}")
    return took, float(energies[-1])


def nwchem(plan: Plan) -> list[Verdict]:
    """whole NWChem jobs on two ranks, against stock CH3 and Open MPI"""
    libraries = _libraries(plan)
    rows = [row for row in ("nwchem/scf", "nwchem/ccsd") if plan.only.search(row)]
    times = Times(rows, [library.name for library, _ in libraries])
    for turn in range(plan.rounds):
        for row in rows:
            energies = []
            for library, interface in libraries:
                times.taken[row, library.name][turn], energy = _run_nwchem(library, interface, Path(row).name)
                energies.append(energy)
            if max(energies) - min(energies) > ENERGY_TOLERANCE:
                raise Failure(f"{row}: the libraries' energies differ: {energies}")
    print_leads("NWChem", times)
    return []
