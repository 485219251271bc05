cimport cython
from math cimport log, log2, sqrt

from ebbline.cell.guard cimport find_paces
from ebbline.cell.history cimport History
from ebbline.cell.outlook cimport Ahead, Outlook, expected_arrivals, in_bins, outlook_of
from ebbline.cell.profile cimport Profile
from ebbline.cell.slot cimport Row, Slot

cdef double USUAL_SLOTS, _FARTHEST_SLOTS, MAX_SLOTS, BIN_S, DAY_BINS
cdef int LAXITY_BANDS, _DEADLINES

@cython.locals(history=History)
cpdef double centre_bps(Slot slot)

@cython.locals(history=History)
cpdef double scale_bps(Slot slot)

@cython.final
cdef class Inputs:
    cdef public dict arrays
    cdef float[:, ::1] _cell, _row
    cdef long long[::1] _index
    @cython.locals(slot=Slot, row=Row, place=Py_ssize_t, line=Py_ssize_t)
    cpdef void describe(self, list slots, list asked)

cdef double _asinh(double value) noexcept

@cython.locals(history=History, row=Row, weighted_s=double)
cdef double _unit_s(Slot slot)

@cython.locals(h=History, row=Row, bands="float[::1]", band=int)
cdef void _describe_cell(Slot slot, double unit_s, float[::1] line)

@cython.locals(profile=Profile, outlook=Outlook, start=double, end=double)
cdef void _describe_usual(Slot slot, double per_scale, float[::1] line)

cdef void _describe_row(Row row, double unit_s, double target_bps, float[::1] line)

@cython.locals(history=History, profile=Profile, outlook=Outlook, sure=Ahead, safe=Ahead, fair=Ahead, bare=Ahead, row=Row)
@cython.locals(start=double, end=double, due_bits=double, on_safe=double, on_fair=double, on_bare=double)
@cython.locals(on_sure=double, fair_bps=double, each=Py_ssize_t, skipped=Py_ssize_t, line="float[::1]")
cdef void _describe_ahead(Slot slot, float[:, ::1] lines)
