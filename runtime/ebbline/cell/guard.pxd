cimport cython
from math cimport ceil, floor

from ebbline.cell.allocator cimport within_links
from ebbline.cell.history cimport History
from ebbline.cell.slot cimport Link, Row, Slot

cdef double CELL_SHARE, LEAST_CELL_SHARE, LEAD_SLOTS, INSTANT_S, _NEVER_S, _TRICKLE_BPS
cdef int HOLD

@cython.locals(row=Row, history=History, paces_bps=double, behind=bint)
cpdef void guard(Slot slot, bint guarded)

cdef void _open(Row row, double slot_s)

@cython.locals(row=Row, link=Link, next_start_s=double)
cdef void _schedule(Slot slot, double horizon_s)

@cython.locals(row=Row)
cdef void _force(Slot slot)
