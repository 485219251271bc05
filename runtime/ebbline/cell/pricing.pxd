cimport cython

from ebbline.cell.allocator cimport serve
from ebbline.cell.features cimport centre_bps, features, scale_bps
from ebbline.cell.history cimport History
from ebbline.cell.slot cimport Row, Slot, sort

cdef double STILL, SLIGHT
cdef double[::1] _HEADROOMS

@cython.locals(slot=Slot, row=Row, rows=list)
cdef tuple _bidders(list slots)

@cython.locals(slot=Slot, row=Row, rows=list, place=Py_ssize_t, line=Py_ssize_t, risks="const float[::1]")
cpdef void allocate(list slots, list bidders, const float[:, ::1] send, const float[:, ::1] hold)

@cython.locals(action=Py_ssize_t)
cdef double _headroom(const float[::1] send, double price)

@cython.locals(history=History, row=Row, scale=double)
cdef void _by_price(Slot slot, list rows)

@cython.locals(history=History)
cdef double _left_bps(Slot slot)

@cython.locals(history=History)
cdef double _ceiling_bps(Slot slot)
