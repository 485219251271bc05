cimport cython

from ebbline.cell.allocator cimport equally
from ebbline.cell.history cimport observe
from ebbline.cell.profile cimport Profile
from ebbline.cell.slot cimport Link, Row, Slot, arrange, new_link, new_row, new_slot

cdef double DUST_BYTES
cdef int HOLD

@cython.final
cdef class Queue:
    cdef public Py_ssize_t now
    cdef public Slot slot
    cdef public double[::1] left_bytes, late_bytes, background_bps, managed_bps
    cdef public double last_late_bytes
    cdef public object episodes
    cdef object _changing_links
    cdef list _links
    cdef Profile _profile
    cdef bint _by_level
    cdef double _grant_use, _start_s
    cdef Py_ssize_t _arrived
    cdef long long[::1] _ue, _arrival, _arriving
    cdef double[::1] _due_s, _due_slot, _links_bps, _lateness_s, _sent_bytes, _backlog_bytes
    cdef int[:, ::1] _qos_rows

    @cython.locals(row=Row, level=int, total_bytes=double)
    cpdef void step(self)
    cpdef (double, double) reported_bps(self)
    cdef void _next_links(self)
    cdef double _pace_bps(self, Row row)
    cdef double _wish_bytes(self, Row row)
    @cython.locals(row=Row, link=Link, room_bytes=double)
    cdef void _fit_links(self)
    @cython.locals(row=Row, level=int)
    cdef void _yield(self)
    @cython.locals(row=Row)
    cdef double _fit_cell(self, list rows, double free_bytes)
    cdef void _judge(self, Row row)
    @cython.locals(row=Row)
    cdef void _open(self, list rows)
