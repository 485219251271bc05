cimport cython

from ebbline.cell.history cimport observe
from ebbline.cell.past cimport Past, recognise, sent_since
from ebbline.cell.slot cimport Slot

@cython.locals(granted_bps=double, sent_bps=double, window_s=double, age_s=double, load_bps=double, delayed=bint)
cpdef follow(state, Slot slot, Past past)
