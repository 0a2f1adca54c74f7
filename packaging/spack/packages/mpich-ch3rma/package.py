"""MPICH with the graft, from the checkout that holds this file."""
from pathlib import Path

from spack.package import *

CHECKOUT = Path(__file__).resolve().parents[4]


class MpichCh3rma(AutotoolsPackage):
    """MPICH's CH3 device, with ch3rma serving its one-sided calls."""

    homepage = "https://www.mpich.org"
    url = "https://www.mpich.org/static/downloads/4.0.2/mpich-4.0.2.tar.gz"
    license("mpich2 AND BSD-2-Clause")
    version("4.0.2", sha256="5a42f1a889d4a2d996c26e48cbf9c595cbf4316c6814f7c181e3320d21dedd42")
    provides("mpi@:4.0")

    depends_on("c", type="build")
    depends_on("cxx", type="build")
    depends_on("fortran", type="build")
    depends_on("perl", type="build")
    depends_on("python@3:", type="build")
    depends_on("hwloc")
    depends_on("numactl")
    depends_on("rdma-core@36:")

    @run_before("configure")
    def graft(self) -> None:
        Executable(str(CHECKOUT / "maint" / "graft"))(self.stage.source_path)

    def setup_build_environment(self, env: EnvironmentModifications) -> None:
        env.unset("F90")  # MPICH's configure refuses these
        env.unset("F90FLAGS")

    def configure_args(self) -> list[str]:
        return ["--with-device=ch3:nemesis", "--with-datatype-engine=dataloop", "--disable-static",
                "--enable-yield=sched_yield", f"--with-hwloc={self.spec['hwloc'].prefix}",
                "FFLAGS=-fallow-argument-mismatch", "FCFLAGS=-fallow-argument-mismatch"]

    filter_compiler_wrappers("mpicc", "mpicxx", "mpif77", "mpifort", relative_root="bin")

    def setup_dependent_package(self, module: object, dependent_spec: Spec) -> None:
        self.spec.mpicc = self.prefix.bin.mpicc
        self.spec.mpicxx = self.prefix.bin.mpicxx
        self.spec.mpif77 = self.prefix.bin.mpif77
        self.spec.mpifc = self.prefix.bin.mpifort
