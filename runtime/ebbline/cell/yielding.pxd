cimport cython

from ebbline.cell.history cimport History
from ebbline.cell.slot cimport Row, Slot, sort

cdef double FIRST_LEVEL, SECOND_LEVEL

@cython.locals(history=History, row=Row, turns=list)
cpdef void by_level(Slot slot)
