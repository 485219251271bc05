cimport cython

from ebbline.cell.history cimport History
from ebbline.cell.profile cimport Profile
from ebbline.cell.slot cimport Slot

@cython.final
cdef class Profiles:
    cdef public object of
    @cython.locals(profile=Profile, history=History)
    cpdef Profile see(self, name, Slot slot, bint current)
