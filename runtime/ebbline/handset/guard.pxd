cimport cython

@cython.locals(least_s=double, changes_s=double, size_bytes=double, deadline_s=double)
cpdef double slack_s(list demands, double counted_bps, double step_s)

cpdef double allowed_s(double spare_s, double rate_bps, double best_bps, double step_s)
cpdef double reserve_s(double first_deadline_s)
