cimport cython

from ebbline.cell.history cimport History, observe
from ebbline.cell.profile cimport Profile
from ebbline.cell.slot cimport Slot, new_link, new_row

@cython.locals(profile=Profile, history=History, now=Py_ssize_t, content=Py_ssize_t)
cpdef Profile watched(
    Slot slot, const double[:] background_bps, const long long[:] arrival, const double[:] size_bytes,
    const double[:] tolerance_s,
)
