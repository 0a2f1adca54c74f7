"""Debian's ARMCI-MPI, NWChem and OpenCoarrays, as Debian built them, beside stock CH3 and Open MPI."""
import re
import subprocess
import tempfile
import time
from pathlib import Path

from .libraries import BENCH, BUILD_DIR, CACHE, Failure, Library, environment, output_of
from .rounds import Column, Times
from .targets import Verdict
from .timed import Plan, print_leads

ENERGY_TOLERANCE = 1e-8  # hartree
NWCHEM_JOBS = {"nwchem/scf": ("test/nwchem/scf.nw", "Total SCF energy"),
               "nwchem/ccsd": ("test/nwchem/ccsd.nw", "Total CCSD energy"),
               "nwchem/tce": ("bench/nwchem/tce.nw", "CCSD total energy / hartree")}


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


def _run(library: Library, command: list[str], folders: list[Path], **settings: str) -> str:
    """Gives what a job of two ranks prints. Its libraries are those in `folders`, after the MPI's."""
    settings["LD_LIBRARY_PATH"] = ":".join(map(str, [library.prefix / "lib", *folders]))
    with tempfile.TemporaryDirectory(prefix="ch3rma-bench.") as folder:
        done = subprocess.run([*library.launcher(2), *command], cwd=folder, env=environment() | settings,
                              stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace",
                              check=False)
    if done.returncode:
        raise Failure(f"{library.name} failed {command[-1]}: {done.stderr.strip()[-200:]}")
    return done.stdout


def _last_number(label: str, output: str) -> float:
    numbers = re.findall(rf"{label}[ =:]+(\S+)", output)
    if not numbers:
        raise Failure(f"a job printed no '{label}'")
    return float(numbers[-1])


def _run_nwchem(library: Library, interface: str, row: str) -> tuple[float, float]:
    """Gives the job's nanoseconds and its energy."""
    usr = _unpacked("nwchem" if interface == "mpich" else "nwchem-openmpi",
                    f"nwchem-{interface}", "nwchem-data", f"libscalapack-{interface}2.2")
    job, label = NWCHEM_JOBS[row]
    start = time.monotonic_ns()
    output = _run(library, [f"{usr}/bin/nwchem.{interface}", f"{BENCH.parent}/{job}"],
                  [file.parent for file in usr.glob("lib/*/libscalapack*")],
                  OMP_NUM_THREADS="1", NWCHEM_BASIS_LIBRARY=f"{usr}/share/nwchem/libraries/")
    return time.monotonic_ns() - start, _last_number(label, output)


def nwchem(plan: Plan) -> list[Verdict]:
    """whole NWChem jobs on two ranks, against stock CH3 and Open MPI"""
    libraries = _libraries(plan)
    rows = [row for row in NWCHEM_JOBS if plan.only.search(row)]
    times = Times(rows, [library.name for library, _ in libraries])
    for turn in range(plan.rounds):
        for row in rows:
            energies = []
            for library, interface in libraries:
                times.taken[row, library.name][turn], energy = _run_nwchem(library, interface, row)
                energies.append(energy)
            if max(energies) - min(energies) > ENERGY_TOLERANCE:
                raise Failure(f"{row}: the libraries' energies differ: {energies}")
    print_leads("NWChem", times)
    return []


def _halo_job(library: Library, interface: str) -> tuple[list[str], list[Path]]:
    usr = _unpacked(f"libcaf-{interface}", f"libcaf-{interface}-3")
    runtime = next(usr.glob(f"lib/**/libcaf_{interface}.so.3"))
    program = BUILD_DIR / "programs" / "bench" / library.name / "halo"
    program.parent.mkdir(parents=True, exist_ok=True)
    output_of("gfortran", "-O2", "-fcoarray=lib", BENCH / "coarrays/halo.f90", "-o", program, runtime,
              "-Wl,--allow-shlib-undefined")
    return [str(program)], [runtime.parent]


def coarrays(plan: Plan) -> list[Verdict]:
    """a halo exchange on OpenCoarrays, against stock CH3 and Open MPI"""
    jobs = {library: _halo_job(library, interface) for library, interface in _libraries(plan)}
    times = Times(["coarrays/halo"], [library.name for library in jobs])
    for turn in range(plan.rounds):
        for library, job in jobs.items():
            times.taken["coarrays/halo", library.name][turn] = _last_number("step", _run(library, *job))
    print_leads("OpenCoarrays", times)
    return []
