AC_INIT([ch3rma], [1.0.0])
AC_CONFIG_SRCDIR([src/api/engine.h])
AC_CONFIG_AUX_DIR([build-aux])
AM_INIT_AUTOMAKE([foreign subdir-objects no-define tar-ustar])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AR
AC_PROG_RANLIB

AC_CHECK_HEADER([infiniband/verbs.h], [], [AC_MSG_ERROR([libibverbs and its headers are needed])])
dnl The newest verb that the engine calls. maint/graft.d/fits asks for the same.
AC_CHECK_DECL([ibv_query_qp_data_in_order], [],
    [AC_MSG_ERROR([libibverbs is too old: rdma-core 36 or later is needed])],
    [[#include <infiniband/verbs.h>]])
AC_CHECK_HEADER([numa.h], [], [AC_MSG_ERROR([libnuma and its headers are needed])])
PKG_CHECK_MODULES([CHECK], [check], [], [AC_MSG_WARN([the unit tests need Check])])

AC_ARG_VAR([EXTRA_CFLAGS], [more flags for compiling and linking, such as a sanitizer's])
AC_ARG_WITH([mpich],
    [AS_HELP_STRING([--with-mpich=DIR], [join the engine to the MPICH that maint/host built in DIR])],
    [], [with_mpich=no])
AS_IF([test "$with_mpich" != no && test ! -f "$with_mpich/ready"],
    [AC_MSG_ERROR([--with-mpich wants the folder that maint/host prints])])
AC_SUBST([MPICH], [$with_mpich])
AM_CONDITIONAL([WITH_MPICH], [test "$with_mpich" != no])

AC_ARG_WITH([mpicc],
    [AS_HELP_STRING([--with-mpicc=COMMAND],
        [build libch3rma and ch3rma-exec for the installed MPI that has this compiler wrapper])],
    [], [with_mpicc=no])
AS_IF([test "$with_mpicc" = yes], [with_mpicc=mpicc])
host_name='MPICH 4.0.2'
AS_IF([test "$with_mpicc" != no], [
    AS_IF([test "$with_mpich" != no], [AC_MSG_ERROR([give --with-mpicc or --with-mpich, not both])])
    AC_MSG_CHECKING([which MPI $with_mpicc has])
    engine_cc=$CC CC=$with_mpicc
    AC_LINK_IFELSE([AC_LANG_PROGRAM([[#include <mpi.h>]], [[return PMPI_Win_flush_all(MPI_WIN_NULL);]])], [],
        [AC_MSG_ERROR(['$with_mpicc' cannot build an MPI-3 program; config.log says why])])
    CC=$engine_cc
    host_name=$($with_mpicc -E -P "$srcdir/src/pmpi/host_name.h" | sed -n 's/"//g; s/ *\. */./g; s/^host: //p')
    AC_MSG_RESULT([$host_name])
    AC_SUBST([MPICC], [$with_mpicc])])
AC_SUBST([HOST_NAME], [$host_name])
AM_CONDITIONAL([WITH_MPICC], [test "$with_mpicc" != no])

dnl The engine also builds inside its hosts' trees, so it takes no definitions from configure.
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
