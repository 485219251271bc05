cimport cython

from ebbline.handset.guard cimport slack_s
from ebbline.handset.links cimport Links
from ebbline.handset.triage cimport queue

@cython.locals(weighing=Weighing)
cpdef choose(policy, state, cellular_bps, wifi_bps, memory)

@cython.final
cdef class Weighing:
    cdef object policy, state, memory
    cdef Links links
    cdef list rows, demands, reserved
    cdef double slot_s, step_s, needed_bps, spendable_bytes

    @cython.locals(recheck_s=double, spend_s=double)
    cdef choice(self, advice)
    cdef sleep(self, choice, double now_s)
    cdef tuple _weigh(self, advice)
    @cython.locals(spare_s=double, allowed_s=double, sleep_s=double)
    cdef tuple _by_table(self)
    cdef tuple _rescued(self, tuple move)
    @cython.locals(send_s=double)
    cdef double _send_s(self)
