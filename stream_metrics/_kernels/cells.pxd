from libc.stdint cimport int32_t, int64_t, uint32_t

from .fixed cimport u128

ctypedef struct Cell:
    int32_t key  # The predicted class's code plus one; 0 in a slot never used.
    int64_t rows
    u128 units

ctypedef struct Class:
    u128 agreed, actual, predicted
    Cell* cells  # This class's row of the matrix, as an open hash table.
    uint32_t slots, used

cdef enum:
    SMALL = 32


cdef class Guard:
    cdef object lock
    cdef int depth


cdef class Cells:
    cdef Guard guard
    cdef dict codes
    cdef list spare_codes
    cdef int32_t small_codes[SMALL]  # Codes plus one of the labels 0, 1, 2..., to spare them the dict.
    cdef Class* classes
    cdef int32_t issued, room
    cdef readonly int64_t rows
    cdef u128 total, agreed

    cdef int32_t issue(self, label) except -1
    cdef retire(self, label)
    cdef Cell* slot(self, int32_t true, int32_t pred) noexcept
    cdef int bump(self, int32_t true, int32_t pred, int64_t rows, u128 units) except -1
