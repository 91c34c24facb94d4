from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from .fixed cimport Squares, u128

ctypedef struct Cell:
    int32_t key  # The code of the rest of its key, plus one; 0 in a slot never used.
    bint lacks_squares
    int64_t rows
    u128 units

ctypedef struct Line:  # One key's totals and its row of cells. In a matrix, a key is a class.
    u128 agreed, actual, predicted
    Cell* cells  # An open hash table.
    Squares* surplus  # For each slot, its squares beyond 1 a row, which unweighted rows do without.
    uint32_t slots, used
    uint32_t as_first, as_rest  # The cells with rows that have this key on either side.

cdef enum:
    SMALL = 32


cdef class Latch:
    cdef object lock
    cdef int depth
    cdef long forks


cdef class Guard:
    cdef list latches


cdef class Cells:
    cdef Latch latch
    cdef dict codes
    cdef list keys, spare_codes
    cdef int32_t small_codes[SMALL]  # Codes plus one of the labels 0, 1, 2..., to spare them the dict.
    cdef Line* lines
    cdef int32_t issued, room
    cdef int32_t no_answer  # The code of NO_ANSWER, or -1.
    cdef readonly int64_t rows
    cdef u128 total, agreed
    cdef uint64_t losses  # How often a key has lost its last cell on a side, and so maybe its code.
    cdef uint64_t changes  # How often a key has come or gone.
    cdef bint keeps_squares, was_weighed
    cdef public object positive

    cdef int32_t issue(self, key) except -1
    cdef int retire(self, int32_t code) except -1
    cdef Line* line(self, key) except NULL
    cdef Cell* slot(self, int32_t first, int32_t rest) noexcept
    cdef int bump(self, int32_t first, int32_t rest, int64_t rows, u128 units) except -1
    cdef int bump_row(self, int32_t first, int32_t rest, double weight, int sign) except -1
    cdef int bump_weighed(self, int32_t first, int32_t rest, int64_t rows, u128 units, Squares* squares) except -1
