cimport cython
from math cimport ceil

from ebbline.cell.allocator cimport in_order, wished_bps, within_links
from ebbline.cell.slot cimport Link, Row, Slot, sort

cdef double NEVER_S
cdef int _HALVINGS

@cython.locals(row=Row, link=Link, next_start_s=double)
cpdef void lay_out(list rows)

cpdef double bits_by(Row row, double time_s) noexcept

@cython.locals(row=Row)
cdef double _total_by(list rows, double time_s)

@cython.locals(row=Row)
cpdef list pressing(list rows, double cell_bps)

@cython.locals(demand=Demand, most_bits=double)
cpdef double short_bits(list rows, double cell_bps)

@cython.final
cdef class Demand:
    cdef public list starting
    cdef public Py_ssize_t started
    cdef public double time_s, bits
    cdef list _ending
    cdef Py_ssize_t _ended
    cdef double _rate_bps

    @cython.locals(row=Row)
    cdef void _sort(self)
    @cython.locals(row=Row, other=Row)
    cpdef bint advance(self)
    cpdef void drop(self, Row row)
    cdef void _run_to(self, double time_s)

@cython.locals(row=Row, early_bps=double)
cpdef void force(Slot slot, list rows, double missing_bits)

@cython.locals(row=Row, early_s=double, late_s=double, middle_s=double)
cdef double _pull_forward(list rows, double total_bps, double slot_s)

@cython.locals(row=Row)
cdef double _wish_until(list rows, double time_s, double slot_s)
