#include "mpi/error_class.h"

#include <mpi.h>

int ch3rma_error_class(ch3rma_status status)
{
    switch (status) {
    case CH3RMA_ERR_ARG:
        return MPI_ERR_ARG;
    case CH3RMA_ERR_ASSERT:
        return MPI_ERR_ASSERT;
    case CH3RMA_ERR_ATTACH:
        return MPI_ERR_RMA_ATTACH;
    case CH3RMA_ERR_COUNT:
        return MPI_ERR_COUNT;
    case CH3RMA_ERR_DISP:
        return MPI_ERR_DISP;
    case CH3RMA_ERR_FLAVOR:
        return MPI_ERR_RMA_FLAVOR;
    case CH3RMA_ERR_GROUP:
        return MPI_ERR_GROUP;
    case CH3RMA_ERR_LOCKTYPE:
        return MPI_ERR_LOCKTYPE;
    case CH3RMA_ERR_NO_MEM:
        return MPI_ERR_NO_MEM;
    case CH3RMA_ERR_OP:
        return MPI_ERR_OP;
    case CH3RMA_ERR_RANGE:
        return MPI_ERR_RMA_RANGE;
    case CH3RMA_ERR_RANK:
        return MPI_ERR_RANK;
    case CH3RMA_ERR_SHARED:
        return MPI_ERR_RMA_SHARED;
    case CH3RMA_ERR_SYNC:
        return MPI_ERR_RMA_SYNC;
    case CH3RMA_ERR_TYPE:
        return MPI_ERR_TYPE;
    case CH3RMA_OK:
    case CH3RMA_DECLINED:
    case CH3RMA_ERR_OTHER:
        break;
    }
    return MPI_ERR_OTHER;
}
