cimport cython
from math cimport ceil, floor

from ebbline.cell.allocator cimport within_links
from ebbline.cell.fairness cimport protect
from ebbline.cell.history cimport History
from ebbline.cell.outlook cimport expected_level
from ebbline.cell.overload cimport lose_on_links, rescue, serve_lost, serve_overdue
from ebbline.cell.profile cimport Profile
from ebbline.cell.rush cimport find_rushes, flag_overrun
from ebbline.cell.schedule cimport force, lay_out, pressing, short_bits
from ebbline.cell.slot cimport Link, Row, Slot, sort

cdef double CELL_SHARE, LEAST_CELL_SHARE, IN_HAND, OUTAGE_MARGIN, MOST_IN_HAND, LEAD_SLOTS, _INSTANT_S
cdef double ARRIVALS_SHARE, OVER_SHARE
cdef int HOLD

@cython.locals(row=Row, history=History)
cpdef void guard(Slot slot, bint guarded)

@cython.locals(row=Row)
cdef void _force_floors(Slot slot)

cdef void _open(Row row, double slot_s)

@cython.locals(row=Row, history=History, due_bits=double, pace_bps=double)
cpdef void find_paces(Slot slot, double least_s)

@cython.locals(history=History)
cdef double _counted_bps(Slot slot)

@cython.locals(history=History, profile=Profile, room_bps=double)
cdef double _in_hand_s(Slot slot, Row row)

@cython.locals(row=Row, link=Link, history=History)
cdef list _lay_out(Slot slot, double cell_bps)
