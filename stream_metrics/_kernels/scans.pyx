# cython: language_level=3, boundscheck=False, wraparound=False, initializedcheck=False, cdivision=True
"""Single passes over a batch's columns, made without the GIL. twin.py says what each one returns.

The columns may be the caller's own, which another thread can refill, so a value is read once before it is an index.
"""

from cpython.buffer cimport PyBUF_STRIDES, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy, memset

from .fixed cimport to_bits, to_units, u128, vectorized_narrowly

import numpy as np

cdef object INT32 = np.dtype(np.int32), INT64 = np.dtype(np.int64), SCANNED = {INT64, INT32, np.dtype(bool)}

ctypedef fused code_t:
    uint8_t
    int32_t
    int64_t

ctypedef struct Weighed:
    uint64_t rows
    # Weight not yet carried into `units`, in 2**-22 and in 2**-64. From ROW_BIT up, `coarse` counts its rows.
    uint64_t coarse
    int64_t fine
    u128 units

cdef enum:
    BLOCK = 512
    RUN = 32
    ROW_BIT = 53
    SHORT_CUT_BITS = 14

ctypedef struct Run:
    uint64_t places[RUN]
    uint64_t coarse[RUN]
    uint64_t fine[RUN]


cdef extern from *:
    """
    static inline uint64_t read_once(uint64_t value) { __asm__("" : "+r"(value)); return value; }
    """
    # The compiler cannot see through it, so it cannot fetch the value a second time.
    uint64_t read_once(uint64_t value) noexcept nogil
    int lowest_bit "__builtin_ctzll"(uint64_t value) noexcept nogil


def tally(const code_t[::1] true, const code_t[::1] pred, const double[::1] weights, Py_ssize_t widest):
    cdef Py_ssize_t done = 0, size = true.shape[0], side = 2
    cdef uint64_t[:, :, ::1] wide = np.zeros((side, side, 1 if weights is None else 5), np.uint64)
    cdef uint64_t largest
    cdef uint8_t[:, ::1] narrow = np.zeros((side, side), np.uint8)
    while True:
        with nogil:
            if weights is not None:
                done = weigh(&true[0], &pred[0], &weights[0], done, size, <Weighed*>&wide[0, 0, 0], side)
            else:
                if code_t is uint8_t and side == 2 and not done:
                    done = count_booleans(<uint8_t*>&true[0], <uint8_t*>&pred[0], size, &wide[0, 0, 0])
                done = count(&true[0], &pred[0], done, size, &narrow[0, 0], &wide[0, 0, 0], side)
        if done == size:
            return filled_cells(narrow, wide)
        # The square grows as codes turn up, which saves a pass to find the largest.
        largest = max(read_once(true[done]), read_once(pred[done]))
        if largest >= <uint64_t>widest:
            return None
        side = max(2 * side, 1 << int(largest).bit_length())
        if side > 4 * widest:
            return None
        narrow, wide = enlarged(narrow.base, side), enlarged(wide.base, side)


cdef enlarged(square, side):
    larger = np.zeros((side, side, *square.shape[2:]), square.dtype)
    larger[:len(square), :len(square)] = square
    return larger


cdef Py_ssize_t count(
    const code_t* true, const code_t* pred, Py_ssize_t row, Py_ssize_t size,
    uint8_t* narrow, uint64_t* wide, uint64_t side,
) noexcept nogil:
    """Stop at the first row outside the square, whose side is a power of two.

    In a large square, counters of one byte stay in the cache; each carries into a wide one when it wraps.
    """
    cdef uint64_t t, p
    while row < size:
        t, p = read_once(true[row]), read_once(pred[row])
        if t | p >= side:
            break
        if side <= 128:
            wide[t * side + p] += 1
        else:
            narrow[t * side + p] += 1
            if narrow[t * side + p] == 0:
                wide[t * side + p] += 256
        row += 1
    return row


cdef vectorized_narrowly cut_run(
    Run* run, const code_t* true, const code_t* pred, const double* weights, uint64_t side
) noexcept nogil:
    """Cut each weight exactly into two whole numbers, whose sums need no carry. False if a row will not do.

    Adding a large constant rounds a float to that constant's last place, and leaves the count in its bits.
    """
    cdef double COARSE = 1.5 * 2.0**30, FINE = 1.5 * 2.0**-12, weight, rounded
    cdef uint64_t t, p, seen = 0, unusual = 0
    cdef int side_bits = lowest_bit(side)
    cdef Py_ssize_t i
    for i in range(RUN):
        t, p, weight = true[i], pred[i], weights[i]
        run.places[i], seen = (t << side_bits | p) & (side * side - 1), seen | t | p
        unusual |= to_bits(weight) - to_bits(2.0**-12) >> 57  # It stays 0 from there to 2**20.
        rounded = weight + COARSE
        run.coarse[i] = to_bits(rounded) - to_bits(COARSE) + (1ULL << ROW_BIT)
        run.fine[i] = to_bits(weight - (rounded - COARSE) + FINE) - to_bits(FINE)
    return seen < side and not unusual


cdef Py_ssize_t weigh(
    const code_t* true, const code_t* pred, const double* weights, Py_ssize_t row, Py_ssize_t size,
    Weighed* cells, uint64_t side,
) noexcept nogil:
    """As `count`, a run of rows at a time."""
    cdef Run run
    cdef uint64_t t, p
    cdef Py_ssize_t i
    cdef Weighed* cell
    while row < size:
        if row + RUN <= size and cut_run(&run, true + row, pred + row, weights + row, side):
            for i in range(RUN):
                cell = &cells[run.places[i]]
                cell.coarse += run.coarse[i]
                cell.fine += run.fine[i]
                if cell.coarse >> 63:
                    carry(cell)
            row += RUN
            continue
        for _ in range(min(RUN, size - row)):
            t, p = read_once(true[row]), read_once(pred[row])
            if t | p >= side:
                return row
            cells[t * side + p].units += to_units(weights[row])
            cells[t * side + p].rows += 1
            row += 1
    return row


cdef inline u128 carry(Weighed* cell) noexcept nogil:
    cell.rows += cell.coarse >> ROW_BIT
    cell.units += (<u128>(cell.coarse & (1ULL << ROW_BIT) - 1) << 42) + <u128>cell.fine
    cell.coarse = cell.fine = 0
    return cell.units


cdef Py_ssize_t count_booleans(
    const uint8_t* true, const uint8_t* pred, Py_ssize_t size, uint64_t* counters
) noexcept nogil:
    """Three sums give all four cells, and sums vectorise. Stop at the first block with a larger code."""
    cdef Py_ssize_t start = 0, row
    cdef uint8_t actual, predicted, both, seen
    while start + 240 <= size:
        actual = predicted = both = seen = 0
        for row in range(start, start + 240):
            actual += true[row]
            predicted += pred[row]
            both += true[row] & pred[row]
            seen |= true[row] | pred[row]
        if seen > 1:
            break
        counters[0] += 240 - actual - predicted + both
        counters[1] += predicted - both
        counters[2] += actual - both
        counters[3] += both
        start += 240
    return start


cdef tuple filled_cells(uint8_t[:, ::1] narrow, uint64_t[:, :, ::1] wide):
    cdef Py_ssize_t t, p, filled = 0, side = narrow.shape[0]
    cdef bint weighted = wide.shape[2] > 1
    columns = np.empty((3, side * side), np.int64)
    weight = np.empty((side * side, 2), np.uint64) if weighted else None
    cdef int64_t[:, ::1] out = columns
    cdef uint64_t[:, ::1] limbs = weight
    cdef u128 units
    for t in range(side):
        for p in range(side):
            # Every cell is written and an empty one overwritten, which costs less than a branch.
            if weighted:
                units = carry(<Weighed*>&wide[t, p, 0])
                limbs[filled, 0], limbs[filled, 1] = <uint64_t>units, <uint64_t>(units >> 64)
            out[0, filled], out[1, filled], out[2, filled] = t, p, wide[t, p, 0] + narrow[t, p]
            filled += out[2, filled] != 0
    return *columns[:, :filled], weight[:filled] if weighted else None


ctypedef struct Column:
    Py_buffer view
    int64_t values[BLOCK]  # A copy of the block that is being numbered.
    int64_t low
    int bits  # The values that the short cut covers are from `low` to below ``low + 2**bits``.


cdef void* start_of(array) except? NULL:
    """For a new array that the caller holds. A memoryview would cost a short batch a tenth of its time."""
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_WRITABLE)
    cdef void* start = view.buf
    PyBuffer_Release(&view)
    return start


def distinct_rows(list arrays):
    cdef Py_ssize_t width = len(arrays), size = len(arrays[0]), row = 0, found = 0, known, c
    cdef int bits = 10 if size > 200 else 6
    cdef int32_t* slots = NULL  # An open hash table of codes plus one.
    cdef int64_t* seen
    codes, distinct = np.empty(size, INT32), None
    cdef int32_t* out = <int32_t*>start_of(codes)
    cdef Column* columns = <Column*>PyMem_Calloc(width, sizeof(Column))
    if columns == NULL:
        raise MemoryError
    try:
        for c in range(width):
            array = arrays[c] if arrays[c].dtype in SCANNED else arrays[c].astype(INT64)
            PyObject_GetBuffer(array, &columns[c].view, PyBUF_STRIDES)
            if columns[c].view.ndim != 1 or columns[c].view.shape[0] != size:
                raise ValueError("The columns differ in length.")
        while row < size or distinct is None:
            PyMem_Free(slots)
            slots = <int32_t*>PyMem_Calloc(1ULL << bits, sizeof(int32_t))
            if slots == NULL:
                raise MemoryError
            smaller, distinct = distinct, np.empty((1ULL << bits - 2, width), INT64)
            if found:
                distinct[:found] = smaller[:found]
            seen = <int64_t*>start_of(distinct)
            with nogil:
                for known in range(found):
                    find_slot(slots, seen, known, width, bits)[0] = known + 1
                row = number_rows(columns, width, row, out, slots, seen, &found, bits)
            bits += 4 if bits == 10 else 2
    finally:
        for c in range(width):
            PyBuffer_Release(&columns[c].view)
        PyMem_Free(columns)
        PyMem_Free(slots)
    return codes, distinct[:found]


cdef Py_ssize_t number_rows(
    Column* columns, Py_ssize_t width, Py_ssize_t row, int32_t* codes, int32_t* slots, int64_t* seen,
    Py_ssize_t* found, int bits,
) noexcept nogil:
    """Stop at the end, or once `seen` is full. Most keys are small numbers, which find their code by a short cut."""
    cdef int32_t short_cut[1 << SHORT_CUT_BITS]
    cdef uint64_t places[BLOCK]
    cdef Py_ssize_t size, c, i
    cdef int32_t* slot
    cdef int32_t code
    cdef bint is_covered = False
    while row < columns[0].view.shape[0]:
        size = min(BLOCK, columns[0].view.shape[0] - row)
        for c in range(width):
            copy_block(&columns[c], row, size)
        if not (is_covered and find_places(places, columns, width, size)):
            is_covered = cover(columns, width, size, is_covered, short_cut) or (
                is_covered and cover(columns, width, size, False, short_cut)
            )
            if is_covered:
                find_places(places, columns, width, size)
        for i in range(size):
            code = short_cut[places[i]] if is_covered else 0
            if not code:
                if found[0] == 1LL << bits - 2:
                    return row + i
                for c in range(width):
                    seen[found[0] * width + c] = columns[c].values[i]
                slot = find_slot(slots, seen, found[0], width, bits)
                if not slot[0]:
                    found[0] += 1
                    slot[0] = found[0]
                code = slot[0]
                if is_covered:
                    short_cut[places[i]] = code
            codes[row + i] = code - 1
        row += size
    return row


cdef inline void copy_block(Column* column, Py_ssize_t row, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t i, stride = column.view.strides[0]
    cdef char* start = <char*>column.view.buf + row * stride  # It need not be aligned.
    cdef int32_t narrow
    if column.view.itemsize == stride == 8:
        memcpy(column.values, start, 8 * size)
    elif column.view.itemsize == 8:
        for i in range(size):
            memcpy(&column.values[i], start + i * stride, 8)
    elif column.view.itemsize == 4:
        for i in range(size):
            memcpy(&narrow, start + i * stride, 4)
            column.values[i] = narrow
    else:
        for i in range(size):
            column.values[i] = start[i * stride] != 0


cdef inline bint find_places(uint64_t* places, Column* columns, Py_ssize_t width, Py_ssize_t size) noexcept nogil:
    """Each row's place in the short cut; False if that does not cover them all."""
    cdef uint64_t beyond = 0, offset, low
    cdef Py_ssize_t c, i
    cdef int bits
    memset(places, 0, 8 * size)
    for c in range(width):
        low, bits = columns[c].low, columns[c].bits
        for i in range(size):
            offset = <uint64_t>columns[c].values[i] - low
            beyond |= offset >> bits
            places[i] = places[i] << bits | offset
    return not beyond


cdef bint cover(Column* columns, Py_ssize_t width, Py_ssize_t size, bint widen, int32_t* short_cut) noexcept nogil:
    """Lay an empty short cut over this block, and with `widen` over what it covered before, if one can."""
    cdef int64_t low, high
    cdef Py_ssize_t c, i, bits = 0
    for c in range(width):
        low = columns[c].low if widen else columns[c].values[0]
        high = <int64_t>(<uint64_t>low + (1ULL << columns[c].bits) - 1) if widen else low
        for i in range(size):
            low, high = min(low, columns[c].values[i]), max(high, columns[c].values[i])
        columns[c].low, columns[c].bits = low, 0
        while bits <= SHORT_CUT_BITS and (<uint64_t>high - <uint64_t>low) >> columns[c].bits:
            columns[c].bits += 1
            bits += 1
        if bits > SHORT_CUT_BITS:
            return False
    memset(short_cut, 0, sizeof(int32_t) << bits)
    return True


cdef inline int32_t* find_slot(
    int32_t* slots, const int64_t* seen, Py_ssize_t place, Py_ssize_t width, int bits
) noexcept nogil:
    """The slot with the code of the values at this place in `seen`, or the unused one where it would go."""
    cdef const int64_t* values = &seen[place * width]
    cdef uint64_t slot = 0, differs
    cdef Py_ssize_t c
    for c in range(width):
        slot = (slot ^ slot >> 29 ^ <uint64_t>values[c] ^ <uint64_t>values[c] >> 32) * 0x9E3779B97F4A7C15ULL
    slot >>= 64 - bits
    while slots[slot]:
        differs = 0
        for c in range(width):
            differs |= seen[(slots[slot] - 1) * width + c] ^ values[c]
        if not differs:
            break
        slot = (slot + 1) & ((1ULL << bits) - 1)
    return &slots[slot]


def sum_by(const int32_t[::1] codes, Py_ssize_t groups, const double[::1] weights, const int64_t[::1] repeats):
    cdef Py_ssize_t row
    counted, limbs = np.zeros(groups, INT64), None if weights is None else np.zeros((groups, 2), np.uint64)
    cdef int64_t* rows = <int64_t*>start_of(counted)
    cdef u128* units = NULL if limbs is None else <u128*>start_of(limbs)
    with nogil:
        for row in range(codes.shape[0]):
            rows[codes[row]] += 1 if repeats is None else repeats[row]
            if weights is not None:
                units[codes[row]] += to_units(weights[row])
    return counted, limbs


def partition(const int32_t[::1] codes, Py_ssize_t groups):
    cdef Py_ssize_t row, group
    order, ends = np.empty(codes.shape[0], np.int64), np.zeros(groups + 1, np.int64)
    cdef int64_t[::1] out = order, next_place = ends
    with nogil:
        for row in range(codes.shape[0]):
            next_place[codes[row] + 1] += 1
        for group in range(groups):
            next_place[group + 1] += next_place[group]
        for row in range(codes.shape[0]):
            out[next_place[codes[row]]] = row
            next_place[codes[row]] += 1
    return order, ends[:groups].tolist()
