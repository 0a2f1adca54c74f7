"""mpi4py loads its MPI late and privately. Prints the transport, then results that are the same
with and without the engine."""
import array
import importlib

MPI = importlib.import_module("mpi4py.MPI")
world = MPI.COMM_WORLD
peer = 1 - world.rank
results: list[object] = []

own = array.array("l", [1] * 8)
unit = own.itemsize
for win in MPI.Win.Create(own, unit, comm=world), MPI.Win.Allocate(8 * unit, unit, comm=world):
    memory = memoryview(win.tomemory()).cast("l")
    memory[:] = array.array("l", [1] * 8)
    win.Fence()
    win.Put(array.array("l", [10 + peer]), peer)
    win.Accumulate(array.array("l", [2, 3]), peer, (2, 2, MPI.LONG))
    win.Fence()
    before, got = array.array("l", [0]), array.array("l", [0] * 4)
    win.Lock(peer)
    win.Fetch_and_op(array.array("l", [5]), before, peer, 3)
    win.Flush(peer)
    MPI.Request.Waitall([win.Rget(got, peer), world.Ibarrier()])
    win.Unlock(peer)
    results.append((list(before), list(got), win.group.size))
    transport = win.Get_info().Get("ch3rma_transport")
    win.Free()

if world.rank == 0:
    print("transport:", transport)
    print("results:", results)
