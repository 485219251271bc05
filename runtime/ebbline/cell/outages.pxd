cimport cython
from math cimport exp

from ebbline.cell.slot cimport Link, Row, Slot

cdef double DOWN_BPS, DOWN_SHARE, FADE_S
cdef Py_ssize_t MAX_LINKS

cdef bint _is_down(Row row)
cdef double _fade(double age_s)

@cython.locals(row=Row, link=Link, now=dict)
cpdef dict observe_outages(dict past, Slot slot)
