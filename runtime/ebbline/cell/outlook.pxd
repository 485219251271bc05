cimport cython
from math cimport floor, sqrt

from ebbline.cell.history cimport History
from ebbline.cell.profile cimport Profile, week_bin
from ebbline.cell.slot cimport Slot

cdef double BIN_S, FADE, _ERROR
cdef size_t DAY_BINS, HOUR_BINS

@cython.final
cdef class Ahead:
    cdef public float[::1] sums
    cdef void put(self, size_t place, double value)
    cdef double at(self, size_t place)
    cpdef double mean(self, double start, double end)
    @cython.locals(place=size_t)
    cdef double _sum(self, double end)

@cython.final
cdef class Outlook:
    cdef public double bin, closed, target_bps
    cdef public Ahead known, background, background_spread, arrivals
    cdef public Ahead busy, daily, level, level_spread, jump, busy_room
    cdef public list rooms
    cdef double[::1] _minutes
    cpdef double step_bps(self, double start, double end, double slots)
    @cython.locals(place=size_t)
    cpdef double minute_bps(self, double moment)
    @cython.locals(first=size_t, place=size_t, number=size_t, of_day=size_t)
    cdef void recall(self, Profile profile)
    @cython.locals(place=size_t)
    cdef void find_minutes(self)
    @cython.locals(first=size_t, place=size_t, number=size_t, room=Ahead, risk=double)
    cdef void forecast(self, Profile profile)

cdef Outlook _NO_OUTLOOK

@cython.locals(profile=Profile, outlook=Outlook)
cpdef Outlook outlook_of(Slot slot)

cpdef (double, double) in_bins(Slot slot, double span_s)

@cython.locals(start=double, end=double)
cpdef double expected_level(Slot slot, double span_s, double jumps)

@cython.locals(history=History, start=double, end=double)
cpdef double expected_arrivals(Slot slot, double span_s)
