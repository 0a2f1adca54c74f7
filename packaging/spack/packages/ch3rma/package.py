"""The preloaded library, built from the checkout that holds this file."""
from pathlib import Path

from spack.package import *


class Ch3rma(AutotoolsPackage):
    """Fast one-sided communication for unchanged programs on any MPI: mpiexec ch3rma-exec ./a.out"""

    git = Path(__file__).resolve().parents[4].as_uri()
    license("BSD-2-Clause")
    version("main", branch="main")

    depends_on("c", type="build")
    depends_on("autoconf", type="build")
    depends_on("automake", type="build")
    depends_on("pkgconfig", type="build")
    depends_on("mpi@3:")
    depends_on("numactl")
    depends_on("rdma-core@36:")

    def autoreconf(self, spec: Spec, prefix: Prefix) -> None:
        Executable("maint/bootstrap")()

    def configure_args(self) -> list[str]:
        return [f"--with-mpicc={self.spec['mpi'].mpicc}"]
