cimport cython

@cython.final
cdef class Links:
    cdef readonly str paid, free, fastest
    cdef readonly bint metered
    cdef readonly object paid_known_bps, free_known_bps, windows
    cdef readonly double paid_bps, free_bps, sure_paid_bps, sure_free_bps, fastest_bps, best_bps
    cdef readonly double budget_bytes, horizon_s, now_s
