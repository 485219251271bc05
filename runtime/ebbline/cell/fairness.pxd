cimport cython
from math cimport ceil

from ebbline.cell.allocator cimport fair_level, in_order, wished_bps, within_links
from ebbline.cell.history cimport History
from ebbline.cell.slot cimport Link, Row, Slot

cdef double _INSTANT_S

@cython.locals(row=Row, link=Link, devices=list, claimed_bits=double, age_s=double)
cpdef list find_claims(Slot slot)

@cython.locals(row=Row)
cpdef double fair_bps(list devices, double cell_bps)

@cython.locals(row=Row, history=History, newest_s=double, oldest_s=double, claimed_bps=double)
cpdef void protect(Slot slot)

cdef double _age_s(Row row)
