from .fixed cimport u128

cdef enum:  # What a run finds.
    DEFINED
    UNDEFINED
    DECLINED

ctypedef struct Step:
    int operation, left, right
    bint exact


cdef class Program:
    cdef Step* steps
    cdef double* results
    cdef Py_ssize_t size, classes, above, below
    cdef bint squared, reads_negatives

    cdef bint give(self, Py_ssize_t place, u128 tp, u128 actual, u128 predicted, u128 total) noexcept
    cdef int run(self, double* value) noexcept
