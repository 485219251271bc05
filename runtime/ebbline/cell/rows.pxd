cimport cython

from ebbline.cell.slot cimport Link, Row, Slot, arrange, new_link, new_row, new_slot

cdef double LARGEST, _EXACT
cdef dict _hashed

@cython.locals(remaining_bytes="const double[::1]", deadline_s="const double[::1]", link_bps="const double[::1]")
@cython.locals(names=list, link=Link, place=Py_ssize_t)
cpdef Slot slot_of(state)

cpdef double ue_number(name)

@cython.locals(row=Row, rates="double[::1]", floors="double[::1]")
@cython.locals(levels="unsigned char[::1]", risks="unsigned char[::1]")
cpdef plan_of(state, Slot slot, str source, background_bps)
