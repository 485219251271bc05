cimport cython
from math cimport ceil, floor

from ebbline.cell.allocator cimport in_order, in_proportion, wished_bps, within_links
from ebbline.cell.earliest cimport follow_earliest
from ebbline.cell.fairness cimport fair_bps, find_claims
from ebbline.cell.history cimport History
from ebbline.cell.schedule cimport Demand, bits_by, force, lay_out, pressing, short_bits
from ebbline.cell.slot cimport Link, Row, Slot

cdef double OVERDUE_SHARE, _ROUNDING, _STEEPNESS
cdef int _REPRIEVES, _HALVINGS, _FEW_ROWS

@cython.locals(row=Row, link=Link, busy_s=double, end_s=double)
cpdef void lose_on_links(Slot slot)

@cython.locals(history=History)
cdef double _best_bps(Slot slot)

@cython.locals(fitting=double, failing=double, strictness=double)
cpdef void rescue(Slot slot)

cdef bint _fits(Slot slot, list rows, double cell_bps)

@cython.locals(row=Row)
cdef list _tightest(Slot slot, double strictness, double cell_bps)

@cython.locals(row=Row, demand=Demand, place=Py_ssize_t, noted=Py_ssize_t, over_bits=double)
cdef void _give_up(Slot slot, list rows, double cell_bps, double share_bps)

cdef double _kept_share(double part, double strictness)

@cython.locals(row=Row, link=Link, share_bps=double)
cpdef void serve_overdue(Slot slot, list overdue)

@cython.locals(row=Row)
cpdef void serve_lost(Slot slot, list lost)

cdef void _fill(Slot slot, list rows)
