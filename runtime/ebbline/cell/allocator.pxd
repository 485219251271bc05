cimport cython
from math cimport floor

from ebbline.cell.slot cimport Link, Row, sort

@cython.locals(row=Row, ahead_bps=double, granted_bps=double)
cpdef double in_order(list rows, double room_bps)

cpdef double serve(Row row, double ahead_bps, double room_bps) noexcept

@cython.locals(row=Row, common_bps=double, granted_bps=double)
cpdef double equally(list rows, double room_bps)

@cython.locals(row=Row, common_bps=double, sharing=Py_ssize_t)
cpdef double fair_level(list rows, double room_bps)

@cython.locals(row=Row)
cpdef double in_proportion(list rows, double room_bps)

@cython.locals(row=Row)
cpdef double wished_bps(list rows)

@cython.locals(row=Row, link=Link, left_bps=double)
cpdef void within_links(list rows)
