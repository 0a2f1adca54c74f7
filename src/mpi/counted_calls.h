/* The communication calls that MPI has in two forms, for int and for large counts. A file defines
 * one form by including this after its is_ours(), its type call_count, and COUNTED_CALL, which
 * gives CH3RMA_COMMUNICATION_CALL the form's name. */

COUNTED_CALL(Put,
             (const void *from, call_count count, MPI_Datatype type, int rank,
              MPI_Aint displacement, call_count target_count, MPI_Datatype target_type,
              MPI_Win win),
             (from, count, type, rank, displacement, target_count, target_type, win),
             ch3rma_call_put(from, count, type, rank, displacement, target_count, target_type))

COUNTED_CALL(Rput,
             (const void *from, call_count count, MPI_Datatype type, int rank,
              MPI_Aint displacement, call_count target_count, MPI_Datatype target_type, MPI_Win win,
              MPI_Request *request),
             (from, count, type, rank, displacement, target_count, target_type, win, request),
             ch3rma_with_request(ch3rma_call_put(from, count, type, rank, displacement,
                                                 target_count, target_type),
                                 request))

COUNTED_CALL(Get,
             (void *to, call_count count, MPI_Datatype type, int rank, MPI_Aint displacement,
              call_count target_count, MPI_Datatype target_type, MPI_Win win),
             (to, count, type, rank, displacement, target_count, target_type, win),
             ch3rma_call_get(to, count, type, rank, displacement, target_count, target_type))

COUNTED_CALL(Rget,
             (void *to, call_count count, MPI_Datatype type, int rank, MPI_Aint displacement,
              call_count target_count, MPI_Datatype target_type, MPI_Win win, MPI_Request *request),
             (to, count, type, rank, displacement, target_count, target_type, win, request),
             ch3rma_with_request(ch3rma_call_get(to, count, type, rank, displacement, target_count,
                                                 target_type),
                                 request))

COUNTED_CALL(Accumulate,
             (const void *from, call_count count, MPI_Datatype type, int rank,
              MPI_Aint displacement, call_count target_count, MPI_Datatype target_type, MPI_Op op,
              MPI_Win win),
             (from, count, type, rank, displacement, target_count, target_type, op, win),
             ch3rma_call_accumulate(from, count, type, rank, displacement, target_count,
                                    target_type, op))

COUNTED_CALL(Raccumulate,
             (const void *from, call_count count, MPI_Datatype type, int rank,
              MPI_Aint displacement, call_count target_count, MPI_Datatype target_type, MPI_Op op,
              MPI_Win win, MPI_Request *request),
             (from, count, type, rank, displacement, target_count, target_type, op, win, request),
             ch3rma_with_request(ch3rma_call_accumulate(from, count, type, rank, displacement,
                                                        target_count, target_type, op),
                                 request))

COUNTED_CALL(Get_accumulate,
             (const void *from, call_count count, MPI_Datatype type, void *result,
              call_count result_count, MPI_Datatype result_type, int rank, MPI_Aint displacement,
              call_count target_count, MPI_Datatype target_type, MPI_Op op, MPI_Win win),
             (from, count, type, result, result_count, result_type, rank, displacement,
              target_count, target_type, op, win),
             ch3rma_call_get_accumulate(from, count, type, result, result_count, result_type, rank,
                                        displacement, target_count, target_type, op))

COUNTED_CALL(Rget_accumulate,
             (const void *from, call_count count, MPI_Datatype type, void *result,
              call_count result_count, MPI_Datatype result_type, int rank, MPI_Aint displacement,
              call_count target_count, MPI_Datatype target_type, MPI_Op op, MPI_Win win,
              MPI_Request *request),
             (from, count, type, result, result_count, result_type, rank, displacement,
              target_count, target_type, op, win, request),
             ch3rma_with_request(ch3rma_call_get_accumulate(from, count, type, result, result_count,
                                                            result_type, rank, displacement,
                                                            target_count, target_type, op),
                                 request))
