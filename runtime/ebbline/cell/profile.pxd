cimport cython
from math cimport floor, log2

from ebbline.cell.history cimport History
from ebbline.cell.slot cimport Row, Slot

cdef double _BIN_S, DAY_WEIGHT, WEEK_WEIGHT, CAP, _DATED_FROM_S, _SET_BACK_S, _SETTLED_S
cdef size_t _DAY_BINS, _HOUR_BINS, _WEEK_HOURS
cdef Py_ssize_t _BANDS

@cython.final
cdef class Cycle:
    cdef public double newest, total
    cdef public float[::1] day, week, spread
    cpdef double usual(self, size_t number)
    @cython.locals(place=size_t, hour=size_t)
    cdef void learn(self, size_t number, double seconds, double days)

@cython.final
cdef class Profile:
    cdef public Cycle background, capped, jumps, busy, arrivals
    cdef public list cycles
    cdef public float[::1] days
    cdef public double[:, ::1] waits
    cdef public double closed, lately, usually, long_lately, long_usually, miss, flat_miss
    cdef public double open_bin, open_s, newest_s, newest_time_s, learned_time_s
    cdef public object outlook
    @cython.locals(history=History, row=Row, band=Py_ssize_t)
    cpdef bint see(self, Slot slot)
    @cython.locals(band=Py_ssize_t, bits=double, due_bit_s=double)
    cpdef double due_share(self, double span_s)
    @cython.locals(cycle=Cycle, band=Py_ssize_t, _=size_t, number=double, left_s=double, end_s=double)
    cdef void _count_newest(self)
    @cython.locals(cycle=Cycle, band=Py_ssize_t, number=size_t)
    cdef void _close_bin(self)

cpdef size_t week_bin(double number)
