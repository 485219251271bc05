cimport cython
from math cimport isfinite

cdef Py_ssize_t MAX_NAME_CHARS, MAX_ROWS

@cython.locals(values="double[::1]", row=Py_ssize_t)
cpdef numbers(str field, column, Py_ssize_t rows, bint negative)

cdef double _number(str field, Py_ssize_t row, value)

@cython.locals(names=list, row=Py_ssize_t)
cpdef ue_names(column)

cdef Py_ssize_t _length(str field, column)
