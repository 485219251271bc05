cimport cython

from ebbline.cell.past cimport Past
from ebbline.cell.profiles cimport Profiles
from ebbline.cell.slot cimport Slot

@cython.final
cdef class Remembered:
    cdef public Past newest, before
    cdef public Py_ssize_t stale_states
    cdef public double stale_time_s
    cpdef Py_ssize_t weight(self)

@cython.final
cdef class Memory:
    cdef object _cells
    cdef public Profiles profiles
    cdef Py_ssize_t _weight
    cpdef Remembered get(self, name)
    @cython.locals(past=Past)
    cpdef tuple recall(self, name, Slot slot)
    cpdef void remember(self, name, Remembered cell)
    @cython.locals(cell=Remembered)
    cpdef void forget(self, name)
