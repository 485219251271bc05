cimport cython

from ebbline.cell.core cimport plan
from ebbline.cell.memory cimport Memory, Remembered
from ebbline.cell.past cimport Past, past_of
from ebbline.cell.rows cimport plan_of, slot_of
from ebbline.cell.slot cimport Slot
from ebbline.cell.usage cimport follow

cdef Py_ssize_t _BATCH_ROWS

@cython.final
cdef class _Job:
    cdef object state, policy
    cdef Slot slot
    cdef Past past
    cdef bint current
    cdef tuple ledger
    cdef str source

cdef _Job _job(state, policy)

@cython.locals(job=_Job, plans=list, batch=dict, by_policy=dict, rows=Py_ssize_t, place=Py_ssize_t)
cdef list _decide(list jobs, Memory memory, throttle)

cdef void _open(_Job job, Memory memory)

@cython.locals(job=_Job, first=_Job)
cdef void _plan(list jobs, throttle)

cdef _close(_Job job, Memory memory)
