# What a compiled module gets for `from math import ...`, once its .pxd has cimported the same names.
cdef extern from "math.h" nogil:
    cpdef double ceil(double x)
    cpdef double floor(double x)
    cpdef double sqrt(double x)
    cpdef double exp(double x)
    cpdef double log(double x)
    cpdef double log2(double x)
    cpdef bint isfinite(double x)
