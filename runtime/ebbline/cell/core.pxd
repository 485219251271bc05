cimport cython
from math cimport ceil

from ebbline.cell.guard cimport guard
from ebbline.cell.slot cimport Row, Slot

cdef int FORCED, HOLD

@cython.locals(slot=Slot, guarded=bint)
cpdef void plan(list slots, policy)

@cython.locals(row=Row)
cdef void _close(Slot slot)
