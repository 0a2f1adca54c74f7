! A three-dimensional stencil on a ring of images. Each step sends a contiguous face and a strided one
! to the next image, as a domain that is cut in two directions would, and checks both on arrival.
! Prints the slowest image's nanoseconds for a step.
program halo
  use iso_fortran_env, only: int64, real64
  implicit none
  integer, parameter :: n = 16, steps = 20000
  real(real64), allocatable :: u(:, :, :)[:]
  real(real64) :: nanoseconds
  integer(int64) :: began, ended, rate
  integer :: me, before, after, step

  me = this_image()
  before = modulo(me - 2, num_images()) + 1
  after = modulo(me, num_images()) + 1
  allocate (u(n, 0:n, 0:n)[*])
  u = 0
  sync all
  call system_clock(began, rate)
  do step = 1, steps
    u(:, 1:n, n) = stamp(me)
    u(:, n, 1:n) = stamp(me)
    u(:, :, 0)[after] = u(:, :, n)
    u(:, 0, 1:n)[after] = u(:, n, 1:n)
    sync all
    if (any(u(:, 1:n, 0) /= stamp(before)) .or. any(u(:, 0, 1:n) /= stamp(before))) error stop 'wrong halo'
    u(:, 1:n - 1, 1:n - 1) = (u(:, 0:n - 2, 1:n - 1) + u(:, 1:n - 1, 0:n - 2))/2
    sync all
  end do
  call system_clock(ended)
  nanoseconds = 1e9_real64*real(ended - began, real64)/real(rate, real64)/steps
  call co_max(nanoseconds)
  if (me == 1) print '(a, f0.1)', 'step ', nanoseconds

contains

  real(real64) function stamp(image)
    integer, intent(in) :: image
    stamp = real(step, real64)*num_images() + image
  end function
end program
