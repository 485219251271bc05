cimport cython

from ebbline.cell.history cimport History
from ebbline.cell.outlook cimport Ahead, Outlook, in_bins, outlook_of
from ebbline.cell.slot cimport Link, Row, Slot

cdef double BIN_S, DAY_BINS

@cython.locals(history=History, outlook=Outlook, row=Row, link=Link, lost=Ahead, bins=int, place=int)
@cython.locals(links_bps=double, last_s=double, start=double, end=double)
cpdef void find_rushes(Slot slot)
