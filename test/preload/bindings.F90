! One program for each of MPI's Fortran bindings: compile it with -DMPIF_H, -DUSE_MPI or -DUSE_F08.
! Its windows are the engine's, and have the right predefined attributes; one-sided requests mix with
! two-sided ones; and a type that the engine has used still has its attribute deleted.
#ifdef USE_F08
#define HANDLE(kind) type(kind)
#else
#define HANDLE(kind) integer
#endif

module checks
  use, intrinsic :: iso_c_binding
#if defined(USE_F08)
  use mpi_f08
#elif defined(USE_MPI)
  use mpi
#endif
  implicit none
#ifdef MPIF_H
  include 'mpif.h'
#endif
  integer :: errors = 0, deletions = 0, me, peer, ierror
contains
  subroutine check(holds, what)
    logical, intent(in) :: holds
    character(*), intent(in) :: what
    if (.not. holds) print *, 'rank', me, what
    if (.not. holds) errors = errors + 1
  end subroutine

  function attribute(win, key)
    HANDLE(MPI_Win), intent(in) :: win
    integer, intent(in) :: key
    integer(MPI_ADDRESS_KIND) :: attribute
    logical :: found
    call MPI_Win_get_attr(win, key, attribute, found, ierror)
    call check(found, 'an attribute is missing')
  end function

  subroutine count_deletion(datatype, key, value, state, code)
    HANDLE(MPI_Datatype) :: datatype
    integer :: key, code
    integer(MPI_ADDRESS_KIND) :: value, state
    deletions = deletions + 1
    code = MPI_SUCCESS
  end subroutine

  subroutine check_window(win, memory, flavor)
    HANDLE(MPI_Win), intent(in) :: win
    integer, pointer, contiguous :: memory(:)
    integer, intent(in) :: flavor
    HANDLE(MPI_Info) :: info
    character(16) :: transport
    logical :: found
    call MPI_Win_get_info(win, info, ierror)
    call MPI_Info_get(info, 'ch3rma_transport', len(transport), transport, found, ierror)
    call MPI_Info_free(info, ierror)
    call check(found, 'the window is not the engine''s')
    call check(attribute(win, MPI_WIN_BASE) == loc(memory(1)), 'wrong base')
    call check(attribute(win, MPI_WIN_SIZE) == 16, 'wrong size')
    call check(attribute(win, MPI_WIN_DISP_UNIT) == 4, 'wrong unit')
    call check(attribute(win, MPI_WIN_CREATE_FLAVOR) == flavor, 'wrong flavor')
    call check(attribute(win, MPI_WIN_MODEL) == MPI_WIN_UNIFIED, 'wrong model')
  end subroutine

  subroutine use_window(win, memory)
    HANDLE(MPI_Win) :: win
    integer, pointer, contiguous :: memory(:)
    integer(MPI_ADDRESS_KIND), parameter :: start = 0
    integer, volatile :: sent(2), got(4), received(1)
    HANDLE(MPI_Request) :: requests(3)
    HANDLE(MPI_Datatype) :: column
    integer :: key
    memory = 1
    sent = [10, 20] + me
    deletions = 0
    call MPI_Type_vector(2, 1, 2, MPI_INTEGER, column, ierror)
    call MPI_Type_commit(column, ierror)
    call MPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, count_deletion, key, start, ierror)
    call MPI_Type_set_attr(column, key, start, ierror)
    call MPI_Win_fence(0, win, ierror)
    call MPI_Accumulate(sent, 2, MPI_INTEGER, peer, start, 1, column, MPI_SUM, win, ierror)
    call MPI_Put(sent, 1, MPI_INTEGER, peer, start + 1, 1, MPI_INTEGER, win, ierror)
    call MPI_Win_fence(MPI_MODE_NOSUCCEED, win, ierror)
    call MPI_Type_free(column, ierror)
    call MPI_Type_free_keyval(key, ierror)
    call check(deletions == 1, 'the type kept its attribute')

    call MPI_Win_lock_all(0, win, ierror)
    call MPI_Irecv(received, 1, MPI_INTEGER, peer, 0, MPI_COMM_WORLD, requests(1), ierror)
    call MPI_Rget(got, 4, MPI_INTEGER, peer, start, 4, MPI_INTEGER, win, requests(2), ierror)
    call MPI_Isend(sent, 1, MPI_INTEGER, peer, 0, MPI_COMM_WORLD, requests(3), ierror)
    call MPI_Waitall(3, requests, MPI_STATUSES_IGNORE, ierror)
    call check(requests(2) == MPI_REQUEST_NULL, 'a request is left')
    call check(all(got == [11 + me, 10 + me, 21 + me, 1]), 'the get is wrong')
    call check(received(1) == 10 + peer, 'the message is wrong')
    call MPI_Win_unlock_all(win, ierror)
    call MPI_Win_free(win, ierror)
  end subroutine
end module

program bindings
  use checks
  implicit none
  integer(MPI_ADDRESS_KIND), parameter :: bytes = 16
  integer, pointer, contiguous :: memory(:)
  type(c_ptr) :: address
  HANDLE(MPI_Win) :: win
  integer :: total

  call MPI_Init(ierror)
  call MPI_Comm_rank(MPI_COMM_WORLD, me, ierror)
  peer = 1 - me
  allocate (memory(4))
  call MPI_Win_create(memory, bytes, 4, MPI_INFO_NULL, MPI_COMM_WORLD, win, ierror)
  call check_window(win, memory, MPI_WIN_FLAVOR_CREATE)
  call use_window(win, memory)
  deallocate (memory)

  call MPI_Win_allocate(bytes, 4, MPI_INFO_NULL, MPI_COMM_WORLD, address, win, ierror)
  call c_f_pointer(address, memory, [4])
  call check_window(win, memory, MPI_WIN_FLAVOR_ALLOCATE)
  call use_window(win, memory)

  call MPI_Allreduce(errors, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, ierror)
  call MPI_Finalize(ierror)
  if (me == 0 .and. total == 0) print '(a)', ' No Errors'
end program
