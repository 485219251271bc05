cimport cython
from math cimport ceil, floor

from ebbline.cell.allocator cimport within_links
from ebbline.cell.slot cimport Link, Row, Slot

@cython.locals(row=Row, pace_bps=double)
cpdef void pace_evenly(Slot slot)

@cython.locals(row=Row, link=Link, left_bps=double, place=Py_ssize_t)
cpdef void pace_at_caps(Slot slot, const double[::1] caps_bps)
