cimport cython

from ebbline.cell.slot cimport Link, Row, Slot

cdef Py_ssize_t MAX_LINKS

@cython.locals(row=Row, link=Link, now=dict)
cpdef dict observe_outages(dict past, Slot slot)
