/* How every layer reports failure: a class, and a message that the first to notice writes. */
#ifndef CH3RMA_UTIL_STATUS_H
#define CH3RMA_UTIL_STATUS_H

/* CH3RMA_ERR_X becomes the MPI error class of the same name (MPI_ERR_X or MPI_ERR_RMA_X). */
typedef enum ch3rma_status {
    CH3RMA_OK,
    CH3RMA_DECLINED, /* all ranks agreed to leave this to the host */
    CH3RMA_ERR_ARG,
    CH3RMA_ERR_ASSERT,
    CH3RMA_ERR_ATTACH,
    CH3RMA_ERR_COUNT,
    CH3RMA_ERR_DISP,
    CH3RMA_ERR_FLAVOR,
    CH3RMA_ERR_GROUP,
    CH3RMA_ERR_LOCKTYPE,
    CH3RMA_ERR_NO_MEM,
    CH3RMA_ERR_OP,
    CH3RMA_ERR_OTHER,
    CH3RMA_ERR_RANGE,
    CH3RMA_ERR_RANK,
    CH3RMA_ERR_SHARED,
    CH3RMA_ERR_SYNC,
    CH3RMA_ERR_TYPE,
} ch3rma_status;

enum { CH3RMA_MESSAGE_BYTES = 256 };

/* Sets this thread's message. The arguments may include the message that it replaces. */
__attribute__((cold, format(printf, 1, 2))) void ch3rma_explain(const char *format, ...);
const char *ch3rma_explanation(void);

/* A macro, so that the compiler and the analyser see which status comes back. */
#define CH3RMA_FAIL(status, ...) (ch3rma_explain(__VA_ARGS__), (ch3rma_status)(status))

/* The first error of several steps, kept while later ones replace the thread's message. */
struct ch3rma_fault {
    ch3rma_status status;
    char message[CH3RMA_MESSAGE_BYTES];
};

/* Keeps an error and this thread's message, unless the fault holds an earlier one. */
void ch3rma_fault_record(struct ch3rma_fault *fault, ch3rma_status status);

/* Returns its status, and makes its message this thread's again. */
ch3rma_status ch3rma_fault_status(const struct ch3rma_fault *fault);

/* Prints "ch3rma: ..." as one line, in one write, on standard error. */
__attribute__((cold, format(printf, 1, 2))) void ch3rma_say(const char *format, ...);

#endif
