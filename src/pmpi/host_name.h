/* Not C: the preprocessor makes of this a line that names the MPI, for configure and the tests. */
#include <mpi.h>

/* clang-format off */
#if defined(OPEN_MPI)
host: Open MPI OMPI_MAJOR_VERSION.OMPI_MINOR_VERSION.OMPI_RELEASE_VERSION
#elif defined(I_MPI_VERSION)
host: Intel MPI I_MPI_VERSION
#elif defined(MVAPICH_VERSION)
host: MVAPICH MVAPICH_VERSION
#elif defined(MPICH_VERSION)
host: "MPICH" MPICH_VERSION
#elif defined(MPI_ABI_VERSION)
host: standard ABI MPI_ABI_VERSION
#else
host: MPI MPI_VERSION.MPI_SUBVERSION
#endif
