cimport cython
from math cimport ceil

from ebbline.cell.allocator cimport equally, in_order, in_proportion, wished_bps
from ebbline.cell.slot cimport Row, Slot

@cython.locals(row=Row)
cpdef void by_laxity(Slot slot, double room_bps, bint guarded)

@cython.locals(row=Row)
cdef void _one_level(Slot slot)
