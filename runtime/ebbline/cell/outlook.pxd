cimport cython
from math cimport floor

from ebbline.cell.history cimport History
from ebbline.cell.profile cimport Profile, week_bin
from ebbline.cell.slot cimport Slot

cdef double BIN_S
cdef size_t DAY_BINS

@cython.final
cdef class Ahead:
    cdef public float[::1] sums
    cdef void put(self, size_t place, double value)
    cpdef double mean(self, double start, double end)
    @cython.locals(place=size_t)
    cdef double _sum(self, double end)

@cython.final
cdef class Outlook:
    cdef public double bin, closed
    cdef public Ahead known, background, background_spread, arrivals, arrivals_spread
    @cython.locals(first=size_t, place=size_t, number=size_t, of_day=size_t)
    cdef void renew(self, Profile profile)

cdef Outlook _NO_OUTLOOK

@cython.locals(profile=Profile, outlook=Outlook)
cpdef Outlook outlook_of(Slot slot)

cpdef (double, double) in_bins(Slot slot, double span_s)

@cython.locals(history=History, start=double, end=double)
cpdef (double, double, double) expected_background(Slot slot, double span_s)

@cython.locals(history=History, start=double, end=double)
cpdef (double, double, double) expected_arrivals(Slot slot, double span_s)
