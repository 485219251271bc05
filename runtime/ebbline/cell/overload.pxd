cimport cython
from math cimport ceil, floor

from ebbline.cell.allocator cimport in_order, in_proportion, wished_bps, within_links
from ebbline.cell.slot cimport Link, Row, Slot, sort

cdef double OVERDUE_SHARE

@cython.locals(row=Row, link=Link, admitted=double, any_lost=bint)
cpdef bint mark_lost(Slot slot, double cell_bps, bint crowded)

cdef double _carried(double rate_bps, Row row)
cdef bint _fits(Row row, double admitted_bits, double rate_bps)

@cython.locals(row=Row, other=Row, started=Py_ssize_t)
cpdef double early_bps(Slot slot, double cell_bps)

@cython.locals(row=Row, overdue=bint)
cpdef void triage(Slot slot, double early_bps)
