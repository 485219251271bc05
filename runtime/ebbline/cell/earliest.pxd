cimport cython
from math cimport ceil, floor

from ebbline.cell.slot cimport Row, Slot, sort

cdef Py_ssize_t MOST_ROWS

@cython.locals(row=Row, turns=list)
cpdef bint follow_earliest(Slot slot, list rows, double cell_bps)

@cython.locals(row=Row, now_s=double, left_bps=double, slots=double)
cdef bint _in_time(Slot slot, list waiting, double cell_bps)
