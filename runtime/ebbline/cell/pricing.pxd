cimport cython
from math cimport isfinite

from ebbline.cell.allocator cimport serve
from ebbline.cell.features cimport Inputs, centre_bps, scale_bps
from ebbline.cell.history cimport History
from ebbline.cell.outlook cimport expected_level
from ebbline.cell.profile cimport Profile
from ebbline.cell.slot cimport Row, Slot, sort

cdef double STILL, SLIGHT, BIN_S, DAY_BINS
cdef double[::1] _HEADROOMS

@cython.final
cdef class Sheet:
    cdef public Inputs inputs
    cdef const float[:, ::1] send, hold
    cdef object _network, _answer, _again
    cpdef void ask(self, list slots, list asked)
    cpdef void bind(self, model)

@cython.locals(slot=Slot, row=Row, rows=list, each=Py_ssize_t)
cdef tuple _bidders(list slots, Py_ssize_t most)

@cython.locals(row=Row, count=Py_ssize_t)
cdef list _most_urgent(list rows, double room_bps)

@cython.locals(slot=Slot, row=Row, speaker=Row, rows=list, speakers=list, risks="const float[::1]")
@cython.locals(place=Py_ssize_t, turn=Py_ssize_t, action=Py_ssize_t, total=double, profile=Profile)
cpdef void allocate(list slots, list bidders, list asked, Sheet sheet, double usual, double first)

@cython.locals(action=Py_ssize_t)
cdef double _headroom(const float[::1] send, double price)

@cython.locals(history=History, row=Row, scale=double)
cdef void _by_price(Slot slot, list rows)

@cython.locals(history=History)
cdef double _left_bps(Slot slot)

@cython.locals(history=History, profile=Profile, lowest_bps=double)
cdef double _ceiling_bps(Slot slot)
