cimport cython
from math cimport ceil, floor, isfinite

cdef Py_ssize_t _FEW_ROWS, _BUCKETS

@cython.final
cdef class Link:
    cdef public double ue, bps, left_bps, outage_s, down_share, claim_bps
    cdef public bint wanted
    cpdef void update(self, double bps) noexcept

@cython.final
cdef class Row:
    cdef public Py_ssize_t given, line, bucket
    cdef public Link link
    cdef public double exact_bits, bits, deadline_s, first_bits, tolerance_s, edge_s, load_bits, held_bits, rush_s
    cdef public double finish_bps, want_bps, usable_bps, start_s, end_s, wait_s, floor_bps
    cdef public double rate_bps, wish_bps, headroom, pace_bps, rank
    cdef public bint ending, at_risk
    cdef public int qos
    cpdef void update(self, double remaining_bytes, double deadline_s) noexcept
    cpdef void grant(self, double extra_bps) noexcept

@cython.final
cdef class Slot:
    cdef public double time_s, slot_s, capacity_bps, target_bps, free_bps, forced_bps, granted_bps
    cdef public bint yields
    cdef public list rows, by_deadline
    cdef public object history, profile, state

cpdef Slot new_slot(double time_s, double slot_s, double capacity_bps, double target_bps, list rows)
cpdef Link new_link(double ue, double bps)
cpdef Row new_row(Py_ssize_t given, Link link, double remaining_bytes, double deadline_s)

@cython.locals(row=Row, first=Row, start=Py_ssize_t, end=Py_ssize_t)
cpdef void arrange(list rows)

@cython.locals(row=Row, first=Row, place=Py_ssize_t)
cdef void _sort_by_deadline(list rows, Py_ssize_t start, Py_ssize_t end)

cpdef void sort(list rows)

@cython.locals(row=Row, before=Row, place=Py_ssize_t)
cdef void _sort(list rows, Py_ssize_t start, Py_ssize_t end)

@cython.locals(row=Row, given=list, ends="int[1024]", least=double, most=double)
@cython.locals(place=Py_ssize_t, bucket=Py_ssize_t, count=Py_ssize_t)
cdef void _sort_many(list rows, Py_ssize_t start, Py_ssize_t end)
