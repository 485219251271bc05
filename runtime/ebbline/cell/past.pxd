cimport cython
from math cimport floor

from ebbline.cell.history cimport History
from ebbline.cell.slot cimport Row, Slot

cdef double DRIFT, LARGEST
cdef int UE, BITS, DEADLINE, RATE, FIRST_BITS, TOLERANCE

@cython.final
cdef class Past:
    cdef public double time_s, slot_s, granted_bps
    cdef public double[:, ::1] rows
    cdef public History history
    cdef public tuple ledger

@cython.locals(row=Row, place=Py_ssize_t)
cpdef Past past_of(Slot slot, tuple ledger)

@cython.locals(row=Row, kept="const double[:, ::1]", old=Py_ssize_t)
cpdef void recognise(Past past, Slot slot)

@cython.locals(row=Row, kept="const double[:, ::1]", old=Py_ssize_t, new=Py_ssize_t, gone=Py_ssize_t)
@cython.locals(sent_bits=double, lost_bits=double, granted_bits=double, set_ue=double, set_due_s=double)
@cython.locals(ue=double, due_s=double, from_past=bint)
cpdef double sent_since(Past past, Slot slot, bint roomless)

cdef double _counted(double lost_bits, double granted_bits, Py_ssize_t gone) noexcept
