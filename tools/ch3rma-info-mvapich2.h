/* MVAPICH2's configuration files, which its MPI_Init adds to a rank's environment. */
#ifndef CH3RMA_TOOLS_INFO_MVAPICH2_H
#define CH3RMA_TOOLS_INFO_MVAPICH2_H

/* Adds their variables to this process's likewise: the user's file outranks the system's, and
 * neither replaces a variable that is set. */
void mvapich2_read_files(void);

/* The file that gave the first variable that `source` names, or NULL. */
const char *mvapich2_file_of(const char *source);

#endif
