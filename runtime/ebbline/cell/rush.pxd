cimport cython

from ebbline.cell.history cimport History
from ebbline.cell.outlook cimport Ahead, Outlook, in_bins, outlook_of
from ebbline.cell.slot cimport Link, Row, Slot

cdef double BIN_S, DAY_BINS

@cython.locals(outlook=Outlook, row=Row, last=Row, lost=Ahead, place=int, start=double, end=double)
cpdef bint find_rushes(Slot slot)

@cython.locals(row=Row, usable_bps=double, due_bits=double)
cpdef void flag_overrun(Slot slot)

@cython.locals(history=History, row=Row, link=Link, links_bps=double)
cdef double _usable_bps(Slot slot)
