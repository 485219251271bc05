cimport cython

@cython.locals(sizes=list, deadlines=list, row=Py_ssize_t, total_bytes=double, needed_bps=double, deadline_s=double)
cpdef tuple queue(state, without=*)
