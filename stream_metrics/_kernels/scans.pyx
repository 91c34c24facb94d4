# cython: language_level=3, boundscheck=False, wraparound=False, initializedcheck=False, cdivision=True
"""Single passes over a batch's columns, made without the GIL. scans_twin.py says what each one returns.

The columns may be the caller's own, which another thread can refill, so a value is read once before it is an index.
"""

from cpython.buffer cimport PyBUF_STRIDES, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy, memset

from .fixed cimport Squares, add_square, add_squares, to_bits, to_units, u128, vectorized

import numpy as np

cdef object INT32 = np.dtype(np.int32), INT64 = np.dtype(np.int64), SCANNED = {INT64, INT32, np.dtype(bool)}

ctypedef fused code_t:
    uint8_t
    int32_t
    int64_t

ctypedef struct Weight:  # A line of `Table.weight`.
    u128 units
    Squares squares

ctypedef struct Weighed:
    uint64_t rows
    Weight weight

cdef enum:
    BLOCK = 512
    RUN = 32
    AHEAD = 256
    ROW_BIT = 53
    SHORT_CUT_BITS = 14


cdef extern from *:
    """
    static inline uint64_t read_once(uint64_t value) { __asm__("" : "+r"(value)); return value; }
    typedef uint64_t Pending __attribute__((vector_size(32), aligned(8), may_alias));
    #define add_pending(total, more) (*(Pending*)(total) += *(Pending*)(more))
    #undef CYTHON_INLINE
    #define CYTHON_INLINE inline __attribute__((always_inline))
    """
    void add_pending(uint64_t* total, const uint64_t* more) noexcept nogil
    void prefetch "__builtin_prefetch"(const void* address) noexcept nogil
    # The compiler cannot see through it, so it cannot fetch the value a second time.
    uint64_t read_once(uint64_t value) noexcept nogil
    int lowest_bit "__builtin_ctzll"(uint64_t value) noexcept nogil


def tally(const code_t[::1] true, const code_t[::1] pred, const double[::1] weights, Py_ssize_t widest):
    cdef Py_ssize_t done = 0, size = true.shape[0], side = 2
    cdef uint64_t[:, :, ::1] wide = np.zeros((side, side, 1 if weights is None else 4), np.uint64)
    cdef uint64_t[:, :, ::1] carried = np.zeros((side, side, 0 if weights is None else 7), np.uint64)
    cdef uint64_t largest
    cdef uint8_t[:, ::1] narrow = np.zeros((side, side), np.uint8)
    while True:
        with nogil:
            if weights is not None:
                weigh(&true[0], &pred[0], &weights[0], &done, size, &wide[0, 0, 0], <Weighed*>&carried[0, 0, 0], side)
            else:
                if code_t is uint8_t and side == 2 and not done:
                    done = count_booleans(<uint8_t*>&true[0], <uint8_t*>&pred[0], size, &wide[0, 0, 0])
                done = count(&true[0], &pred[0], done, size, &narrow[0, 0], &wide[0, 0, 0], side)
        if done == size:
            return filled_cells(narrow, wide, carried)
        # The square grows as codes turn up, which saves a pass to find the largest.
        largest = max(read_once(true[done]), read_once(pred[done]))
        if largest >= <uint64_t>widest:
            return None
        side = max(2 * side, 1 << int(largest).bit_length())
        if side > 4 * widest:
            return None
        narrow, wide, carried = enlarged(narrow.base, side), enlarged(wide.base, side), enlarged(carried.base, side)


cdef enlarged(square, side):
    cdef Py_ssize_t size = side * side * square[0, 0].nbytes
    memory = np.zeros(size + 64, np.uint8)
    cdef Py_ssize_t start = -<size_t>start_of(memory) % 64  # so that no counter lies across two lines of cache
    larger = np.ndarray((side, side, *square.shape[2:]), square.dtype, memory, start)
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


cdef inline void cut(uint64_t* parts, double value, double coarse, double fine) noexcept nogil:
    """Cut a value exactly into two whole numbers, whose sums need no carry.

    Adding a large constant rounds a float to that constant's last place, and leaves the count in its bits.
    """
    cdef double rounded = value + coarse
    parts[0], parts[1] = to_bits(rounded) - to_bits(coarse), to_bits(value - (rounded - coarse) + fine) - to_bits(fine)


cdef inline bint cut_run(
    uint64_t* places, uint64_t* parts, const code_t* true, const code_t* pred, const double* weights, uint64_t side
) noexcept nogil:
    """Each row's cell and its four parts, or False if a row will not do.

    The parts are its weight in 2**-22 and 2**-64, and its square in 2**-11 and 2**-56. From ROW_BIT up, the first
    also counts the rows.
    """
    cdef double weight
    cdef uint64_t t, p, counts, seen = 0, unusual = 0
    cdef int side_bits = lowest_bit(side)
    cdef Py_ssize_t i
    for i in range(RUN):
        t, p, weight = true[i], pred[i], weights[i]
        places[i], seen = (t << side_bits | p) & (side * side - 1), seen | t | p
        counts = -<uint64_t>(weight != 0)
        unusual |= to_bits(weight) - to_bits(2.0**-12) >> 57 & counts  # It stays 0 from there to 2**20.
        cut(&parts[4 * i], weight, 1.5 * 2.0**30, 1.5 * 2.0**-12)
        cut(&parts[4 * i + 2], <float>(weight * weight), 1.5 * 2.0**41, 1.5 * 2.0**-4)
        parts[4 * i] += 1ULL << ROW_BIT & counts
    return seen < side and not unusual


cdef vectorized weigh(
    const code_t* true, const code_t* pred, const double* weights, Py_ssize_t* done, Py_ssize_t size,
    uint64_t* pending, Weighed* cells, uint64_t side,
) noexcept nogil:
    """As `count`, a run of rows at a time. Each cell sums its rows' parts, and now and then carries them."""
    cdef uint64_t places[RUN]
    cdef uint64_t parts[4 * RUN]
    cdef uint64_t t, p, first
    cdef double weight
    cdef Py_ssize_t i, row = done[0]
    while row < size:
        if row + RUN <= size and cut_run(places, parts, true + row, pred + row, weights + row, side):
            for i in range(0, RUN, 8):
                prefetch(true + row + i + AHEAD)
                prefetch(pred + row + i + AHEAD)
                prefetch(weights + row + i + AHEAD)
            if side > 128 and row + 3 * RUN <= size:  # The square has left the cache: fetch a later run's cells.
                for i in range(row + 2 * RUN, row + 3 * RUN):
                    prefetch(&pending[4 * (<uint64_t>true[i] * side + <uint64_t>pred[i] & side * side - 1)])
            for i in range(RUN):
                add_pending(&pending[4 * places[i]], &parts[4 * i])
                if pending[4 * places[i]] >> 63:
                    carry(&cells[places[i]], &pending[4 * places[i]])
            row += RUN
            continue
        for _ in range(min(RUN, size - row)):
            t, p, weight = read_once(true[row]), read_once(pred[row]), weights[row]
            if t | p >= side:
                done[0] = row
                return 0
            cells[t * side + p].rows += add_weight(&cells[t * side + p].weight, weight, 1)
            row += 1
    done[0] = size


cdef inline uint64_t add_weight(Weight* total, double weight, uint64_t rows) noexcept nogil:
    """The rows that count."""
    total.units += to_units(weight) * rows
    add_square(&total.squares, weight, rows)
    return rows if weight else 0


cdef inline void carry(Weighed* cell, uint64_t* parts) noexcept nogil:
    cdef u128 squares = (<u128>parts[2] << 45) + <u128><int64_t>parts[3]
    cell.rows += parts[0] >> ROW_BIT
    cell.weight.units += (<u128>(parts[0] & (1ULL << ROW_BIT) - 1) << 42) + <u128><int64_t>parts[1]
    add_squares(&cell.weight.squares, squares << 72, squares >> 56)
    memset(parts, 0, 32)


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


cdef tuple filled_cells(uint8_t[:, ::1] narrow, uint64_t[:, :, ::1] wide, uint64_t[:, :, ::1] carried):
    cdef Py_ssize_t t, p, filled = 0, side = narrow.shape[0]
    columns = np.empty((3, side * side), np.int64)
    # The weights are written over the cells that have been read, since fresh memory costs more than the sums.
    cdef Weight* weights = <Weight*>&carried[0, 0, 0] if carried.shape[2] else NULL
    cdef int64_t[:, ::1] out = columns
    cdef Weighed cell
    for t in range(side):
        for p in range(side):
            # Every cell is written and an empty one overwritten, which costs less than a branch.
            if weights:
                cell = (<Weighed*>&carried[t, p, 0])[0]
                carry(&cell, &wide[t, p, 0])
                weights[filled] = cell.weight
            else:
                cell.rows = wide[t, p, 0] + narrow[t, p]
            out[0, filled], out[1, filled], out[2, filled] = t, p, cell.rows
            filled += cell.rows != 0
    return *columns[:, :filled], carried.base.ravel()[:6 * filled].reshape(filled, 6) if weights else None


def weight_range(const double[::1] weights):
    cdef uint64_t found[3]
    cdef double least, most
    with nogil:
        scan_weights(&weights[0], weights.shape[0], found)
    memcpy(&least, &found[0], 8)
    memcpy(&most, &found[1], 8)
    return least, most, found[2]


cdef vectorized scan_weights(const double* weights, Py_ssize_t size, uint64_t* found) noexcept nogil:
    """As whole numbers, floats keep their order, except that NaN and those below 0 come last."""
    cdef uint64_t least = to_bits(INFINITY) - 1, most = 0, zeros = 0, bits
    cdef Py_ssize_t i
    for i in range(size):
        bits = to_bits(weights[i] + 0.0)
        least, most, zeros = min(least, bits - 1), max(most, bits), zeros + (bits == 0)
    found[0], found[1], found[2] = least + 1, most, zeros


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


cdef vectorized find_places(uint64_t* places, Column* columns, Py_ssize_t width, Py_ssize_t size) noexcept nogil:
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


cdef vectorized cover(
    Column* columns, Py_ssize_t width, Py_ssize_t size, bint widen, int32_t* short_cut
) noexcept nogil:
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


def decoded_rows(const int64_t[:, ::1] rows, list values):
    cdef Py_ssize_t row, place
    cdef list keys = []
    cdef object value
    for row in range(rows.shape[0]):
        key = PyTuple_New(rows.shape[1])
        for place in range(rows.shape[1]):
            value = rows[row, place]
            if values[place] is not None:
                value = values[place][value]
            Py_INCREF(value)
            PyTuple_SET_ITEM(key, place, value)
        keys.append(key)
    return keys


def sum_by(const int32_t[::1] codes, Py_ssize_t groups, const double[::1] weights, const int64_t[::1] repeats):
    cdef Py_ssize_t row
    counted, limbs = np.zeros(groups, INT64), None if weights is None else np.zeros((groups, 6), np.uint64)
    cdef int64_t* rows = <int64_t*>start_of(counted)
    cdef Weight* totals = NULL if limbs is None else <Weight*>start_of(limbs)
    cdef int64_t times
    with nogil:
        for row in range(codes.shape[0]):
            times = 1 if repeats is None else repeats[row]
            rows[codes[row]] += add_weight(&totals[codes[row]], weights[row], times) if totals else times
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
