cimport cython

from ebbline.cell.history cimport History
from ebbline.cell.outlook cimport Ahead, Outlook, expected_arrivals, in_bins, outlook_of
from ebbline.cell.profile cimport Profile
from ebbline.cell.slot cimport Row, Slot

cdef double KNOWN_JUMP

@cython.locals(history=History, profile=Profile, outlook=Outlook, start=double, end=double, risk=Py_ssize_t)
@cython.locals(level_bps=double, jump_bps=double, sent_bps=double, room_bps=double)
cpdef double seasonal_room_bps(Slot slot)

@cython.locals(profile=Profile, room=Ahead, row=Row, start=double, due_bits=double, short_bits=double)
cdef double _short_bits(Slot slot, Py_ssize_t risk, double room_bps)
