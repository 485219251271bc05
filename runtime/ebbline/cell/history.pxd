cimport cython

from ebbline.cell.outages cimport observe_outages
from ebbline.cell.slot cimport Row, Slot

cdef double FIRST_SWING, FIRST_FADING, LEAST_FADING, _STRIDE, NOISE, MAX_SPILL, MAX_SHORTFALL

@cython.final
cdef class History:
    cdef public double slots, last, second, third, mean, slow, slower, slowest, swing, slow_swing, jitter
    cdef public double trough, low, peak, room, slow_room, busy, backlog_bits, arrived, offered, sent, granted, used
    cdef public double shortfall, spill, fading, watched_ue, watched_link
    cdef public dict outages

cpdef History observe(History past, Slot slot, double background_bps, double granted_bps, double sent_bps)

cdef double _moved(double mean, double value, double weight, double slots)

cdef void _observe_background(History now, History past, double level, double target_bps)

@cython.locals(row=Row)
cdef void _observe_uploads(History now, History past, Slot slot, double granted_bps, double sent_bps)

@cython.locals(row=Row)
cdef void _observe_links(History now, History past, Slot slot)
