/* Every call that the library takes over. A file includes this after it defines
 * INTERPOSED(name, parameters, arguments). */

/* clang-format off */
#define COUNTED_CALL(name, parameters, arguments, description) INTERPOSED(name, parameters, arguments)
#define call_count int
#include "mpi/counted_calls.h"
#undef call_count
#undef COUNTED_CALL
INTERPOSED(Fetch_and_op, (const void *from, void *result, MPI_Datatype type, int rank, MPI_Aint displacement, MPI_Op op, MPI_Win win),
           (from, result, type, rank, displacement, op, win))
INTERPOSED(Compare_and_swap, (const void *from, const void *compare, void *result, MPI_Datatype type, int rank, MPI_Aint displacement, MPI_Win win),
           (from, compare, result, type, rank, displacement, win))

INTERPOSED(Win_fence, (int modes, MPI_Win win), (modes, win))
INTERPOSED(Win_post, (MPI_Group group, int modes, MPI_Win win), (group, modes, win))
INTERPOSED(Win_start, (MPI_Group group, int modes, MPI_Win win), (group, modes, win))
INTERPOSED(Win_complete, (MPI_Win win), (win))
INTERPOSED(Win_wait, (MPI_Win win), (win))
INTERPOSED(Win_test, (MPI_Win win, int *flag), (win, flag))
INTERPOSED(Win_lock, (int type, int rank, int modes, MPI_Win win), (type, rank, modes, win))
INTERPOSED(Win_unlock, (int rank, MPI_Win win), (rank, win))
INTERPOSED(Win_lock_all, (int modes, MPI_Win win), (modes, win))
INTERPOSED(Win_unlock_all, (MPI_Win win), (win))
INTERPOSED(Win_flush, (int rank, MPI_Win win), (rank, win))
INTERPOSED(Win_flush_local, (int rank, MPI_Win win), (rank, win))
INTERPOSED(Win_flush_all, (MPI_Win win), (win))
INTERPOSED(Win_flush_local_all, (MPI_Win win), (win))
INTERPOSED(Win_sync, (MPI_Win win), (win))
INTERPOSED(Win_attach, (MPI_Win win, void *base, MPI_Aint size), (win, base, size))
INTERPOSED(Win_detach, (MPI_Win win, const void *base), (win, base))

INTERPOSED(Win_create, (void *base, MPI_Aint size, int unit, MPI_Info info, MPI_Comm comm, MPI_Win *win), (base, size, unit, info, comm, win))
INTERPOSED(Win_allocate, (MPI_Aint size, int unit, MPI_Info info, MPI_Comm comm, void *base, MPI_Win *win), (size, unit, info, comm, base, win))
INTERPOSED(Win_allocate_shared, (MPI_Aint size, int unit, MPI_Info info, MPI_Comm comm, void *base, MPI_Win *win), (size, unit, info, comm, base, win))
INTERPOSED(Win_create_dynamic, (MPI_Info info, MPI_Comm comm, MPI_Win *win), (info, comm, win))
INTERPOSED(Win_free, (MPI_Win *win), (win))
INTERPOSED(Win_shared_query, (MPI_Win win, int rank, MPI_Aint *size, int *unit, void *base), (win, rank, size, unit, base))
INTERPOSED(Win_get_attr, (MPI_Win win, int key, void *value, int *flag), (win, key, value, flag))
INTERPOSED(Win_get_group, (MPI_Win win, MPI_Group *group), (win, group))
INTERPOSED(Win_get_info, (MPI_Win win, MPI_Info *info), (win, info))
INTERPOSED(Win_set_info, (MPI_Win win, MPI_Info info), (win, info))
INTERPOSED(Win_set_errhandler, (MPI_Win win, MPI_Errhandler handler), (win, handler))

INTERPOSED(Wait, (MPI_Request *request, MPI_Status *status), (request, status))
INTERPOSED(Test, (MPI_Request *request, int *flag, MPI_Status *status), (request, flag, status))
INTERPOSED(Waitall, (int count, MPI_Request *requests, MPI_Status *statuses), (count, requests, statuses))
INTERPOSED(Testall, (int count, MPI_Request *requests, int *flag, MPI_Status *statuses), (count, requests, flag, statuses))
INTERPOSED(Waitany, (int count, MPI_Request *requests, int *index, MPI_Status *status), (count, requests, index, status))
INTERPOSED(Testany, (int count, MPI_Request *requests, int *index, int *flag, MPI_Status *status), (count, requests, index, flag, status))
INTERPOSED(Waitsome, (int count, MPI_Request *requests, int *done_count, int *indices, MPI_Status *statuses), (count, requests, done_count, indices, statuses))
INTERPOSED(Testsome, (int count, MPI_Request *requests, int *done_count, int *indices, MPI_Status *statuses), (count, requests, done_count, indices, statuses))
INTERPOSED(Request_free, (MPI_Request *request), (request))
INTERPOSED(Request_get_status, (MPI_Request request, int *flag, MPI_Status *status), (request, flag, status))

INTERPOSED(Type_contiguous, (int count, MPI_Datatype old, MPI_Datatype *type), (count, old, type))
INTERPOSED(Type_vector, (int count, int length, int stride, MPI_Datatype old, MPI_Datatype *type), (count, length, stride, old, type))
INTERPOSED(Type_create_hvector, (int count, int length, MPI_Aint stride, MPI_Datatype old, MPI_Datatype *type), (count, length, stride, old, type))
INTERPOSED(Type_create_subarray, (int dimensions, const int *sizes, const int *subsizes, const int *starts, int order, MPI_Datatype old, MPI_Datatype *type),
           (dimensions, sizes, subsizes, starts, order, old, type))
INTERPOSED(Type_commit, (MPI_Datatype *type), (type))
INTERPOSED(Type_free, (MPI_Datatype *type), (type))
INTERPOSED(Type_set_attr, (MPI_Datatype type, int key, void *value), (type, key, value))
INTERPOSED(Type_set_name, (MPI_Datatype type, const char *name), (type, name))

INTERPOSED(Init, (int *argc, char ***argv), (argc, argv))
INTERPOSED(Init_thread, (int *argc, char ***argv, int required, int *provided), (argc, argv, required, provided))
INTERPOSED(Barrier, (MPI_Comm comm), (comm))
INTERPOSED(Error_string, (int code, char *text, int *length), (code, text, length))
INTERPOSED(Group_free, (MPI_Group *group), (group))
INTERPOSED(Intercomm_merge, (MPI_Comm both, int high, MPI_Comm *merged), (both, high, merged))

#if MPI_VERSION >= 4
#define COUNTED_CALL(name, parameters, arguments, description) INTERPOSED(name##_c, parameters, arguments)
#define call_count MPI_Count
#include "mpi/counted_calls.h"
#undef call_count
#undef COUNTED_CALL
INTERPOSED(Win_create_c, (void *base, MPI_Aint size, MPI_Aint unit, MPI_Info info, MPI_Comm comm, MPI_Win *win), (base, size, unit, info, comm, win))
INTERPOSED(Win_allocate_c, (MPI_Aint size, MPI_Aint unit, MPI_Info info, MPI_Comm comm, void *base, MPI_Win *win), (size, unit, info, comm, base, win))
INTERPOSED(Win_allocate_shared_c, (MPI_Aint size, MPI_Aint unit, MPI_Info info, MPI_Comm comm, void *base, MPI_Win *win), (size, unit, info, comm, base, win))
INTERPOSED(Win_shared_query_c, (MPI_Win win, int rank, MPI_Aint *size, MPI_Aint *unit, void *base), (win, rank, size, unit, base))
#endif

/* Open MPI 5 has sessions, although it claims MPI-3.1. */
#ifdef MPI_SESSION_NULL
INTERPOSED(Session_init, (MPI_Info info, MPI_Errhandler handler, MPI_Session *session), (info, handler, session))
INTERPOSED(Comm_create_from_group, (MPI_Group group, const char *tag, MPI_Info info, MPI_Errhandler handler, MPI_Comm *comm), (group, tag, info, handler, comm))
#endif

#if CH3RMA_HAS_MPI_4_1
INTERPOSED(Request_get_status_all, (int count, const MPI_Request *requests, int *flag, MPI_Status *statuses), (count, requests, flag, statuses))
INTERPOSED(Request_get_status_any, (int count, const MPI_Request *requests, int *index, int *flag, MPI_Status *status), (count, requests, index, flag, status))
INTERPOSED(Request_get_status_some, (int count, const MPI_Request *requests, int *done_count, int *indices, MPI_Status *statuses),
           (count, requests, done_count, indices, statuses))
#endif
/* clang-format on */
