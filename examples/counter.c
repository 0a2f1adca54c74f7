/* The ranks count the primes below two million. They draw tasks from a counter on rank 0, which
 * works too, so it is outside MPI when the others draw.
 *
 *   mpicc -O2 counter.c -o counter && mpiexec -n 2 ./counter */
#include "example.h"

enum { LIMIT = 2000000, PRIMES_BELOW_LIMIT = 148933, TASKS = 200, TASK_SIZE = LIMIT / TASKS };

static bool is_prime(int number)
{
    for (int divisor = 2; divisor * divisor <= number; divisor++)
        if (number % divisor == 0)
            return false;
    return number > 1;
}

static int count_primes(int task)
{
    int primes = 0;
    for (int number = task * TASK_SIZE; number < (task + 1) * TASK_SIZE; number++)
        primes += is_prime(number);
    return primes;
}

static int draw_task(MPI_Win win)
{
    const int one = 1;
    int task;
    MPI_Fetch_and_op(&one, &task, MPI_INT, 0, 0, MPI_SUM, win);
    MPI_Win_flush(0, win);
    return task;
}

int main(int argc, char **argv)
{
    _Alignas(16) int next_task = 0; /* MPICH 4.0 on UCX misplaces a window that is less aligned */
    int rank, ranks, primes = 0, draws = 0;
    double waited = 0;
    MPI_Win win;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Win_create(&next_task, sizeof next_task, sizeof next_task, MPI_INFO_NULL, MPI_COMM_WORLD,
                   &win);

    MPI_Win_lock_all(0, win);
    const double start = MPI_Wtime();
    for (;;) {
        waited -= MPI_Wtime();
        const int task = draw_task(win);
        waited += MPI_Wtime();
        draws++;
        if (task >= TASKS)
            break;
        primes += count_primes(task);
    }
    MPI_Win_unlock_all(win);
    MPI_Allreduce(MPI_IN_PLACE, &primes, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    const double seconds = MPI_Wtime() - start;

    double slowest_draw = waited / draws;
    MPI_Allreduce(MPI_IN_PLACE, &slowest_draw, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    MPI_Allreduce(MPI_IN_PLACE, &draws, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0)
        printf("microseconds to draw a task: %.2f\nmilliseconds in all: %.1f\n", slowest_draw * 1e6,
               seconds * 1e3);
    const int status = report(win, primes == PRIMES_BELOW_LIMIT && draws == TASKS + ranks);

    MPI_Win_free(&win);
    MPI_Finalize();
    return status;
}
