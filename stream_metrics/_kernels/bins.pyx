# cython: language_level=3, boundscheck=False, wraparound=False, initializedcheck=False, cdivision=True
"""The bins behind a score histogram. bins_twin.py says what each part does.

A method that changes counts calls no Python code and keeps the GIL, so nothing can come between its parts.
"""

cimport cython
from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBuffer_Release, PyObject_GetBuffer
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from libc.float cimport DBL_EPSILON, DBL_MAX
from libc.math cimport fabs, ldexp
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memmove, memset

from .cells cimport Cells
from .fixed cimport from_int, join_limbs, to_bits, to_int, to_units, u128, vectorized

import numpy as np

cdef enum:
    LAST_LEVEL = 64
    TINY_EXTRA = 6
    GRID = 300
    OUTSIDE = 0
    LOSS = 1
    SQUARES = 3
    CELLS = 4
    SUMS = CELLS + 3 * GRID
    BLOCK = 256
    UNREAD_ROWS = 64  # After so many single rows without a read, the running order is let go.

cdef extern from *:
    """
    #define TINY 0x1p-40
    #define SCALE 0x1p57
    #define SLACK 1e-4
    /* Unweighted rows are quick only where their constant weight reaches the arithmetic. */
    #undef CYTHON_INLINE
    #define CYTHON_INLINE inline __attribute__((always_inline))
    """
    const double TINY, SCALE, SLACK
    int leading_zeros "__builtin_clzll"(uint64_t value)

cdef struct Bin:
    double edge
    int64_t rows[2]

cdef struct Surplus:  # The weight beyond 1 a row, which bins of unweighted rows do without.
    u128 units[2]

cdef struct Sum:  # 192 bits
    uint64_t low, middle, top

cdef struct Terms:  # What each row of a block adds.
    uint64_t positive[BLOCK]
    uint64_t outside[BLOCK]
    int64_t cell[BLOCK]
    uint64_t loss[BLOCK]
    uint64_t square[BLOCK]
    uint64_t chance[BLOCK]


cdef inline double from_bits(uint64_t bits) noexcept:
    cdef double value
    memcpy(&value, &bits, 8)
    return value


cdef inline double pick(bint condition, double yes, double no) noexcept:
    """A choice without a branch, which would keep its loop from being vectorized."""
    return from_bits(to_bits(no) ^ (to_bits(yes) ^ to_bits(no)) & -<uint64_t>condition)


cdef inline double rounded_down(double score, int level) noexcept:
    cdef bint near_one = (score >= 0.5) & (score < 1), tiny = (score >= -TINY) & (score < TINY)
    cdef uint64_t mask = (1ULL << level) - 1 | ((1ULL << min(level + TINY_EXTRA, 63)) - 1) & -<uint64_t>tiny
    cdef uint64_t bits = to_bits(pick(near_one, 1 - score, fabs(score)))
    cdef uint64_t up = min((bits + mask) & ~mask, to_bits(pick(near_one, 0.5, pick(tiny, TINY, DBL_MAX))))
    cdef uint64_t down = max(bits & ~mask, to_bits(pick(tiny, 0, pick(score < 1, TINY, 1))))
    return pick(near_one | (score < 0), pick(near_one, 1, 0) - from_bits(up), from_bits(down))


cdef vectorized find_edges(double* edges, const double* scores, Py_ssize_t size, int level) noexcept:
    cdef Py_ssize_t i
    if 0 < level < LAST_LEVEL:
        for i in range(size):
            edges[i] = rounded_down(scores[i], level)
    else:
        for i in range(size):
            edges[i] = -DBL_MAX if level else scores[i]


cdef double lower_edge(double score, int level) noexcept:
    cdef double edge
    find_edges(&edge, &score, 1, level)
    return edge


def lower_edges(const double[::1] scores, int level):
    cdef double[::1] edges = np.empty(scores.shape[0])
    find_edges(&edges[0], &scores[0], scores.shape[0], level)
    return edges.base


cdef inline double clipped(double value, double low, double high) noexcept:
    return pick(value < low, low, pick(value > high, high, value))


cdef inline double surprise(double chance) noexcept:
    cdef uint64_t bits = to_bits(clipped(chance, DBL_EPSILON, 1 - DBL_EPSILON))
    cdef uint64_t biased = (bits + to_bits(1) - to_bits(0.7071067811865476)) >> 52
    cdef double fraction = from_bits(bits + to_bits(1) - (biased << 52))
    cdef double exponent = from_bits(to_bits(2.0**52) | biased) - (2.0**52 + 1023)
    cdef double ratio = (fraction - 1) / (fraction + 1), square = ratio * ratio
    cdef double series = 2.0 / 17 + 2.0 / 19 * square
    cdef int odd
    for odd in range(13, 0, -4):
        series = series * (square * square) + (2.0 / odd + 2.0 / (odd + 2) * square)
    return -(exponent * 0.6931471805599453 + ratio * series)


cdef inline uint64_t scaled(double value) noexcept:
    """The whole part of ``value * SCALE``, by shifts, as few processors can convert a vector of floats."""
    cdef uint64_t bits = to_bits(value * SCALE), shift = 1086 - (bits >> 52)
    return (bits << 11 | 1ULL << 63) >> (shift & 63) & -<uint64_t>(shift >> 6 == 0)


cdef inline u128 high(Sum* total) noexcept:
    return join_limbs(total.middle, total.top)


cdef inline object whole_of(Sum* total):
    return to_int(high(total)) << 64 | total.low


cdef inline void add_high(Sum* total, u128 amount) noexcept:
    amount += high(total)
    total.middle, total.top = <uint64_t>amount, <uint64_t>(amount >> 64)


cdef inline bint add_product(Sum* total, u128 units, uint64_t factor) noexcept:
    """Add signed units times a factor, and say whether the sum is now below zero."""
    cdef u128 low = <u128><uint64_t>units * factor + total.low
    total.low = <uint64_t>low
    add_high(total, (low >> 64) + <u128><int64_t>(units >> 64) * factor)
    return total.top >> 63


cdef vectorized find_terms(Terms* terms, const double* scores, const uint8_t* flags, int size) noexcept:
    cdef double truth, chance, cell
    cdef Py_ssize_t i
    for i in range(size):
        terms.positive[i] = flags[i] != 0
    for i in range(size):
        truth = pick(terms.positive[i] != 0, 1, 0)
        chance = pick(scores[i] > 0, pick(scores[i] < 1, scores[i], 1), 0)  # Even NaN gives a cell that exists.
        cell = <int>(chance * GRID)
        terms.outside[i] = (scores[i] < -SLACK) | (scores[i] > 1 + SLACK)
        # A cell holds its upper end, and the first holds 0 too, since the cast rounds towards it.
        terms.cell[i] = CELLS + 3 * <int>pick(chance <= cell / GRID, cell - 0.5, cell)
        terms.loss[i] = scaled(surprise(pick(truth > 0, chance, 1 - chance)))
        terms.square[i] = scaled((chance - truth) * (chance - truth))
        terms.chance[i] = scaled(chance)


cdef inline bint add_terms(Sum* sums, Terms* terms, int i, int64_t rows, u128 units) noexcept:
    cdef uint64_t positive = terms.positive[i]
    return (
        (terms.outside[i] != 0 and add_product(&sums[OUTSIDE], rows, 1))
        | add_product(&sums[LOSS + positive], units, terms.loss[i])
        | add_product(&sums[SQUARES], units, terms.square[i])
        | add_product(&sums[terms.cell[i] + positive], units, 1)
        | add_product(&sums[terms.cell[i] + 2], units, terms.chance[i])
    )


cdef vectorized add_unweighted(Sum* sums, Terms* terms, Py_ssize_t size) noexcept:
    """`add_terms` for a block. What every row adds to is summed apart, with its upper half to find the carry."""
    cdef uint64_t outside = 0, loss = 0, positive_loss = 0, square = 0
    cdef uint64_t upper_loss = 0, upper_positive_loss = 0, upper_square = 0
    cdef Py_ssize_t i
    cdef Sum* cell
    for i in range(size):
        outside += terms.outside[i]
        loss += terms.loss[i]
        upper_loss += terms.loss[i] >> 32
        positive_loss += terms.loss[i] & -terms.positive[i]
        upper_positive_loss += terms.loss[i] >> 32 & -terms.positive[i]
        square += terms.square[i]
        upper_square += terms.square[i] >> 32
    sums[OUTSIDE].low += outside
    add_high(&sums[LOSS], unwrapped(loss - positive_loss, upper_loss - upper_positive_loss))
    add_high(&sums[LOSS + 1], unwrapped(positive_loss, upper_positive_loss))
    add_high(&sums[SQUARES], unwrapped(square, upper_square))
    for i in range(size):
        cell = &sums[terms.cell[i]]
        cell[terms.positive[i]].middle += 1
        cell[2].middle += terms.chance[i]
        if cell[2].middle < terms.chance[i]:  # Seldom, so a branch is quicker than carrying every time.
            cell[2].top += 1


cdef inline u128 unwrapped(uint64_t wrapped, uint64_t upper) noexcept:
    """A block's sum, from its last 64 bits and the sum of its terms' upper halves."""
    return (<u128>upper << 32) + (wrapped - (upper << 32))


cdef bint add_sums(Sum* sums, double score, uint8_t positive, int64_t rows, u128 units) noexcept:
    cdef Terms terms
    find_terms(&terms, &score, &positive, 1)
    return add_terms(sums, &terms, 0, rows, units)


cdef int likely_level = LAST_LEVEL // 2  # Where the last search ended. Histograms side by side are much alike.


cdef inline bint is_live(Bin* bin) noexcept:
    return bin.rows[0] | bin.rows[1] != 0


cdef inline size_t home(double edge, int level, int shift) noexcept:
    # Rotated, neighbouring bins are consecutive numbers, which this multiplier spreads evenly.
    cdef uint64_t bits = to_bits(edge)
    return (bits >> (level & 63) | bits << (-level & 63)) * 0x9E3779B97F4A7C15ULL >> shift


cdef vectorized find_homes(uint32_t* slots, const double* edges, Py_ssize_t size, int level, int shift) noexcept:
    cdef Py_ssize_t i
    for i in range(size):
        slots[i] = home(edges[i], level, shift)


cdef void* resized(void* memory, size_t size) except NULL:
    memory = PyMem_Realloc(memory, max(size, 1))
    if memory == NULL:
        raise MemoryError
    return memory


cdef inline int64_t whole_at(Py_buffer* view, Py_ssize_t i) noexcept:
    if view.itemsize <= 2:
        return (<uint16_t*>view.buf)[i] if view.itemsize == 2 else (<uint8_t*>view.buf)[i]
    return (<int64_t*>view.buf)[i] if view.itemsize == 8 else (<uint32_t*>view.buf)[i] if view.itemsize == 4 else 0


cdef double quotient(u128 above, uint64_t below) noexcept:
    """Rounded once, as Python divides integers: the last bit keeps a trace of the remainder."""
    if not above:
        return 0
    cdef int shift = leading_zeros(above >> 64) if above >> 64 else 64 + leading_zeros(<uint64_t>above)
    cdef u128 whole = (above << shift) // below
    return ldexp(<double>(whole | (whole * below != above << shift)), -shift)


cdef vectorized add_up(int64_t* total, const int32_t* rows, Py_ssize_t size) noexcept:
    cdef int32_t sum = 0
    cdef Py_ssize_t i
    for i in range(size):
        sum += rows[i]
    total[0] = sum


@cython.final
cdef class Order:
    """The bins from the highest down, so that a new row can find how many of the other class it outranks."""

    cdef double* edges
    cdef int32_t* rows[2]
    cdef Py_ssize_t size, room
    cdef int64_t sizes[2]
    cdef int64_t halves, unread

    def __cinit__(self, const double[:] edges, const int64_t[:, :] rows, int64_t halves):
        cdef Py_ssize_t i, side
        self.size, self.halves, self.room = edges.shape[0], halves, 2 * edges.shape[0] + BLOCK
        self.edges = <double*>resized(NULL, self.room * sizeof(double))
        for side in range(2):
            self.rows[side] = <int32_t*>resized(NULL, self.room * sizeof(int32_t))
            for i in range(self.size):
                self.edges[i], self.rows[side][i] = edges[i], rows[i, side]
                self.sizes[side] += rows[i, side]

    def __dealloc__(self):
        PyMem_Free(self.edges)
        PyMem_Free(self.rows[0])
        PyMem_Free(self.rows[1])

    cdef bint add(self, double edge, bint positive, int rows) noexcept:
        """False once it is full or long unread."""
        cdef Py_ssize_t place = 0, width = self.size, side
        cdef int64_t above
        self.unread += 1
        if self.size == self.room or self.unread > UNREAD_ROWS or self.sizes[positive] >> 30:
            return False
        while width:
            side = self.edges[place + width // 2] > edge
            place, width = place + side * (width // 2 + 1), (width - side) // 2
        if place == self.size or self.edges[place] != edge:
            memmove(&self.edges[place + 1], &self.edges[place], (self.size - place) * sizeof(double))
            for side in range(2):
                memmove(&self.rows[side][place + 1], &self.rows[side][place], (self.size - place) * sizeof(int32_t))
                self.rows[side][place] = 0
            self.edges[place] = edge
            self.size += 1
        add_up(&above, self.rows[not positive], place)
        above = 2 * above + self.rows[not positive][place]
        self.halves += rows * (2 * self.sizes[0] - above if positive else above)
        self.rows[positive][place] += rows
        self.sizes[positive] += rows
        return True


@cython.final
@cython.no_gc  # It can be in no cycle, and a store may hold so many that the collector would be kept busy.
cdef class Bins:
    cdef Bin* bins  # In the order of their coming. Emptied ones stay until the index is next built.
    cdef Surplus* surplus
    cdef uint32_t* index  # An open hash table of places in `bins` plus one, built when it is first needed.
    cdef Sum* totals
    cdef Order order
    cdef Py_ssize_t room, used, live
    cdef int shift
    cdef u128 total
    cdef readonly int level
    cdef readonly int64_t rows, most

    def __cinit__(self, int64_t most):
        self.most = min(most, 1LL << 40)  # Beyond any memory, and far from overflow.

    def __dealloc__(self):
        self.free()

    def __len__(self):
        return self.live

    @property
    def units(self):
        return to_int(self.total)

    def first_sums(self, int size):
        self.keep_sums()
        return [whole_of(&self.totals[i]) for i in range(min(size, SUMS))]

    def range_sums(self, int ranges):
        cdef Sum total
        cdef Sum* cell
        cdef Py_ssize_t start, side, i, width = GRID // max(ranges, 1)
        self.keep_sums()
        sums = []
        for start in range(min(ranges, GRID)):
            for side in range(3):
                total.low = total.middle = total.top = 0
                for i in range(start * width, (start + 1) * width):
                    cell = &self.totals[CELLS + 3 * i + side]
                    add_product(&total, cell.low, 1)
                    add_high(&total, high(cell))
                sums.append(whole_of(&total))
        return sums

    def units_with(self, Bins other not None):
        return to_int(self.total + other.total)

    def copy(self):
        cdef Bins other = Bins.__new__(Bins, self.most)
        other.become(self)
        return other

    def sum_limbs(self):
        return np.frombuffer((<char*>self.totals)[:SUMS * sizeof(Sum)], np.uint64) if self.level else None

    def quick_mean(self, size_t start, size_t stop, Cells labels=None):
        cdef u128 total = 0
        if labels is not None and labels.positive is None:
            return None
        self.keep_sums()
        if not self.rows or self.totals[OUTSIDE].low or self.surplus or not start <= stop <= SUMS:
            return None
        for i in range(start, stop):
            total += high(&self.totals[i])
        return quotient(total, self.rows) / SCALE

    def follow_order(self, edges, rows, halves):
        if self.surplus == NULL and not self.rows >> 30:
            self.order = Order(edges, rows, halves)

    def ordered_pairs(self):
        if self.order is None:
            return None
        self.order.unread = 0
        return self.order.halves, self.order.sizes[0] * self.order.sizes[1]

    def clear(self):
        self.free()

    def edge(self, double score):
        return lower_edge(score, self.level)

    def cell(self, double score, bint positive):
        self.reserve(0)
        cdef Py_ssize_t place = <Py_ssize_t>self.find(lower_edge(score, self.level))[0] - 1
        return (0, 0) if place < 0 else (self.bins[place].rows[positive], to_int(self.units_of(place, positive)))

    def sums_cover(self, double score, bint positive, units):
        if not self.level:
            return True
        cdef u128 amount = from_int(units)
        cdef bint short = add_sums(self.totals, score, positive, -1, -amount)
        add_sums(self.totals, score, positive, 1, amount)
        return not short

    def try_to_add(self, double score, bint positive, double weight, int sign):
        """For routes: `add`, if that needs no rule."""
        if self.total >> 126 or (sign < 0 and (self.level or self.surplus or weight != 1)):
            return False
        if sign < 0 and not self.cell(score, positive)[0]:
            return False
        self.add(score, positive, weight, sign)
        return True

    cpdef add(self, double score, bint positive, double weight, int sign):
        cdef u128 units = to_units(weight) if sign > 0 else -to_units(weight)
        cdef double edge = lower_edge(score, self.level)
        if self.order is not None and not (weight == 1 and self.order.add(edge, positive, sign)):
            self.order = None
        self.reserve(1)
        self.bump(edge, positive, sign, units)
        if self.totals:
            add_sums(self.totals, score, positive, sign, units)
        if self.rows:
            self.fit()
        else:
            self.free()

    def add_rows(
        self, const double[::1] scores, const uint8_t[::1] positive, const double[::1] weights,
        const int64_t[::1] repeats,
    ):
        cdef int64_t rows
        cdef u128 units
        cdef double edges[BLOCK]
        cdef Terms terms
        cdef Py_ssize_t block, start, size, i
        cdef Sum* sums
        cdef const uint8_t* flags
        cdef int level
        self.order = None
        if not self.rows and scores.shape[0] > self.most:  # This spares making exact bins only to join them.
            size = min(scores.shape[0], 2 * self.most)
            level = self.first_level(&scores[0], size)
            if level:
                self.reserve(self.most + min(self.most, BLOCK))
                self.join(level)
        for block in range((scores.shape[0] + BLOCK - 1) // BLOCK):
            start, sums = block * BLOCK, self.totals
            size, flags = min(BLOCK, scores.shape[0] - start), &positive[start]
            self.reserve(size)
            find_edges(edges, &scores[start], size, self.level)
            if sums:
                find_terms(&terms, &scores[start], flags, size)
            if weights is None and repeats is None:
                self.count(edges, flags, size)
                if sums:
                    add_unweighted(sums, &terms, size)
            else:
                for i in range(size):
                    rows = 1 if repeats is None else repeats[start + i]
                    units = to_units(1.0 if weights is None else weights[start + i]) * <uint64_t>rows
                    self.bump(edges[i], flags[i] != 0, rows, units)
                    if sums:
                        add_terms(sums, &terms, i, rows, units)
            self.fit()

    cpdef absorb(self, Bins other):
        cdef Py_ssize_t block, start, size, i, side
        cdef double edges[BLOCK]
        cdef uint32_t places[BLOCK]
        cdef Bin* ours
        cdef Bin* theirs
        if other is None:
            raise TypeError
        self.order = None
        if not self.rows and other.live <= self.most:
            return self.become(other)
        if other.level > self.level:
            self.join(other.level)
        for block in range((other.used + BLOCK - 1) // BLOCK):
            start = block * BLOCK
            size = min(BLOCK, other.used - start)
            self.reserve(size)
            if other.surplus:
                self.keep_surplus()
            for i in range(size):
                edges[i] = other.bins[start + i].edge
            find_edges(edges, edges, size, self.level)
            self.glance(places, edges, size)
            for i in range(size):
                theirs = &other.bins[start + i]
                if is_live(theirs):
                    ours = self.bin_near(places[i], edges[i])
                    for side in range(2):
                        ours.rows[side] += theirs.rows[side]
                        if other.surplus:
                            self.surplus[ours - self.bins].units[side] += other.surplus[start + i].units[side]
            if self.totals and not other.level:
                other.add_to_sums(self.totals, start, size)
            self.fit()
        for i in range(SUMS if other.level else 0):
            add_product(&self.totals[i], other.totals[i].low, 1)
            add_high(&self.totals[i], high(&other.totals[i]))
        self.rows += other.rows
        self.total += other.total

    def table(self):
        cdef double[::1] edges = np.empty(self.live)
        cdef int64_t[:, ::1] rows = np.empty((self.live, 2), np.int64)
        cdef uint64_t[:, :, ::1] weight = np.empty((self.live, 2, 2), np.uint64) if self.surplus else None
        cdef Py_ssize_t i = 0, place, side
        cdef bint weighted = False
        for place in range(self.used):
            if is_live(&self.bins[place]):
                edges[i], rows[i, 0], rows[i, 1] = self.bins[place].edge, self.bins[place].rows[0], self.bins[place].rows[1]
                for side in range(2 if self.surplus else 0):
                    weight[i, side, 0] = <uint64_t>self.units_of(place, side)
                    weight[i, side, 1] = <uint64_t>(self.units_of(place, side) >> 64)
                    weighted |= self.surplus[place].units[side] != 0
                i += 1
        return edges.base, rows.base, weight.base if weighted else None

    def absorb_table(
        self, int level, const double[::1] edges, rows, const uint64_t[:, :, ::1] weight, const uint64_t[::1] sums
    ):
        cdef Py_ssize_t size = edges.shape[0], i, side
        cdef Bins other = Bins(self.most)
        cdef Py_buffer view
        PyObject_GetBuffer(rows, &view, PyBUF_C_CONTIGUOUS)
        try:
            sound = 0 <= level <= LAST_LEVEL and view.len == 2 * size * view.itemsize
            sound &= weight is None or (weight.shape[0], weight.shape[1], weight.shape[2]) == (size, 2, 2)
            if not (sound and (not level or (sums is not None and sums.shape[0] == 3 * SUMS))):
                raise ValueError("its columns do not fit each other")
            other.grow(size)
            for i in range(size):
                other.bins[i].edge = edges[i]
                for side in range(2):
                    other.bins[i].rows[side] = whole_at(&view, 2 * i + side)
                    other.rows += other.bins[i].rows[side]
                other.live += is_live(&other.bins[i])
        finally:
            PyBuffer_Release(&view)
        other.total = join_limbs(0, other.rows)
        if weight is not None:
            other.keep_surplus()
            for i in range(size):
                for side in range(2):
                    other.surplus[i].units[side] = join_limbs(
                        weight[i, side, 0], weight[i, side, 1] - other.bins[i].rows[side]
                    )
                    other.total += other.surplus[i].units[side]
        if level:
            other.keep_sums()
            memcpy(other.totals, &sums[0], SUMS * sizeof(Sum))
        other.level, other.used = level, size
        self.absorb(other)

    cdef void free(self) noexcept:
        PyMem_Free(self.bins)
        PyMem_Free(self.surplus)
        PyMem_Free(self.index)
        PyMem_Free(self.totals)
        self.bins, self.surplus, self.index, self.totals, self.order = NULL, NULL, NULL, NULL, None
        self.room = self.used = self.live = self.level = self.rows = self.total = 0

    cdef become(self, Bins other):
        self.free()
        self.grow(other.used)
        if other.surplus:
            self.keep_surplus()
            memcpy(self.surplus, other.surplus, other.used * sizeof(Surplus))
        if other.level:
            self.keep_sums()
            memcpy(self.totals, other.totals, SUMS * sizeof(Sum))
        if other.used:
            memcpy(self.bins, other.bins, other.used * sizeof(Bin))
        self.used, self.live, self.level = other.used, other.live, other.level
        self.rows, self.total = other.rows, other.total

    cdef inline u128 units_of(self, Py_ssize_t place, bint side) noexcept:
        return join_limbs(0, self.bins[place].rows[side]) + (self.surplus[place].units[side] if self.surplus else 0)

    cdef int keep_surplus(self) except -1:
        if self.surplus == NULL:
            self.surplus = <Surplus*>resized(NULL, self.room * sizeof(Surplus))
            memset(self.surplus, 0, self.room * sizeof(Surplus))
        return 0

    cdef int keep_sums(self) except -1:
        """Exact bins need no sums. Once asked for, these follow every row, so that reading after each is cheap."""
        if self.totals == NULL:
            self.totals = <Sum*>memset(resized(NULL, SUMS * sizeof(Sum)), 0, SUMS * sizeof(Sum))
            for block in range((self.used + BLOCK - 1) // BLOCK):
                self.add_to_sums(self.totals, block * BLOCK, min(BLOCK, self.used - block * BLOCK))
        return 0

    cdef void add_to_sums(self, Sum* sums, Py_ssize_t start, Py_ssize_t size) noexcept:
        """Add what a block of exact bins adds."""
        cdef double scores[BLOCK]
        cdef Py_ssize_t places[BLOCK]
        cdef uint8_t flags[BLOCK]
        cdef Terms terms
        cdef int side, found, i
        cdef Py_ssize_t place
        for side in range(2):
            found = 0
            for place in range(start, start + size):
                scores[found], places[found], flags[found] = self.bins[place].edge, place, side
                found += self.bins[place].rows[side] != 0
            find_terms(&terms, scores, flags, found)
            for i in range(found):
                add_terms(sums, &terms, i, self.bins[places[i]].rows[side], self.units_of(places[i], side))

    cdef inline uint32_t* find(self, double edge) noexcept:
        """The slot of the index that points to this bin, or the unused one that would."""
        cdef size_t slot = home(edge, self.level, self.shift)
        while self.index[slot] and to_bits(self.bins[self.index[slot] - 1].edge) != to_bits(edge):
            slot = (slot + 1) & (~0ULL >> self.shift)
        return &self.index[slot]

    cdef inline Bin* live_bin(self, double edge) noexcept:
        """The bin, in room already reserved, to which the caller is about to add rows."""
        cdef uint32_t* slot = self.find(edge)
        if not slot[0]:
            self.bins[self.used].edge, self.bins[self.used].rows[0], self.bins[self.used].rows[1] = edge, 0, 0
            if self.surplus:
                self.surplus[self.used].units[0] = self.surplus[self.used].units[1] = 0
            self.used += 1
            slot[0] = self.used
        cdef Bin* bin = &self.bins[slot[0] - 1]
        if not is_live(bin):
            self.live += 1
        return bin

    cdef inline void glance(self, uint32_t* places, const double* edges, Py_ssize_t size) noexcept:
        """Where each edge's bin probably is. Most find one with rows at this first look.

        Among many histograms this one is seldom in the cache, so all the looks go out before any is needed.
        """
        cdef const uint32_t* index = self.index
        cdef bint has_emptied = self.live != self.used
        cdef Py_ssize_t i
        find_homes(places, edges, size, self.level, self.shift)
        for i in range(size):
            places[i] = 0 if has_emptied else index[places[i]]

    cdef inline Bin* bin_near(self, Py_ssize_t place, double edge) noexcept:
        """`live_bin`, given a place from `glance`."""
        if place and to_bits(self.bins[place - 1].edge) == to_bits(edge):
            return &self.bins[place - 1]
        return self.live_bin(edge)

    cdef void count(self, const double* edges, const uint8_t* flags, Py_ssize_t size) noexcept:
        """Add unweighted rows, in room already reserved."""
        cdef Py_ssize_t i
        cdef uint32_t places[BLOCK]
        self.glance(places, edges, size)
        for i in range(size):
            self.bin_near(places[i], edges[i]).rows[flags[i] != 0] += 1
        self.rows += size
        self.total += join_limbs(0, size)

    cdef inline int bump(self, double edge, bint positive, int64_t rows, u128 units) except -1:
        cdef Bin* bin = self.live_bin(edge)
        if units != join_limbs(0, rows):
            self.keep_surplus()
            self.surplus[bin - self.bins].units[positive] += units - join_limbs(0, rows)
        bin.rows[positive] += rows
        self.live -= not is_live(bin)
        self.rows += rows
        self.total += units
        return 0

    cdef int grow(self, Py_ssize_t room) except -1:
        self.bins = <Bin*>resized(self.bins, room * sizeof(Bin))
        if self.surplus:
            self.surplus = <Surplus*>resized(self.surplus, room * sizeof(Surplus))
        self.room = room
        return 0

    cdef inline int reserve(self, Py_ssize_t more) except -1:
        cdef Py_ssize_t room
        if self.used + more <= self.room and self.index:
            return 0
        # Never much more than `most`, since the bins are joined before they pass that by a block.
        room = min(3 * self.live + more, max(self.live + self.live // 8, self.most) + min(self.most, BLOCK))
        self.grow(max(self.room, room, self.live + more))
        return self.rebuild(self.level)

    cdef int clear_index(self) except -1:
        cdef int bits = 65 - leading_zeros(self.room | 1)
        self.index, self.shift = <uint32_t*>resized(self.index, sizeof(uint32_t) << bits), 64 - bits
        memset(self.index, 0, sizeof(uint32_t) << bits)
        return 0

    cdef int rebuild(self, int level) except -1:
        """Index the bins at this level, moving them up over the emptied and the joined ones."""
        cdef Py_ssize_t place, block, start, i, side, used = self.used
        cdef double edges[BLOCK]
        cdef Bin old
        cdef Surplus extra
        cdef Bin* bin
        self.clear_index()
        self.level, self.used, self.live = level, 0, 0
        for block in range((used + BLOCK - 1) // BLOCK):
            start = block * BLOCK
            for i in range(min(BLOCK, used - start)):
                edges[i] = self.bins[start + i].edge
            find_edges(edges, edges, min(BLOCK, used - start), level)
            for place in range(start, min(start + BLOCK, used)):
                old = self.bins[place]
                if self.surplus:
                    extra = self.surplus[place]
                if is_live(&old):
                    bin = self.live_bin(edges[place - start])
                    for side in range(2):
                        bin.rows[side] += old.rows[side]
                        if self.surplus:
                            self.surplus[bin - self.bins].units[side] += extra.units[side]
        return 0

    def coarsen(self, int level):
        if self.rows and self.level < level <= LAST_LEVEL:
            self.join(level)

    cdef int join(self, int level) except -1:
        self.keep_sums()
        self.order = None
        return self.rebuild(level)

    cdef inline int fit(self) except -1:
        global likely_level
        if self.live > self.most and not self.level:
            self.join(self.first_level(NULL, 0))
        while self.live > self.most and self.level < LAST_LEVEL:
            self.join(self.level + 1)
            likely_level = self.level
        return 0

    cdef int first_level(self, const double* coming, Py_ssize_t more) except -1:
        """The lowest level at which these exact bins would fit. With scores that are coming, it may be lower."""
        global likely_level
        cdef int low = 0, high = LAST_LEVEL, level = likely_level - (more > 0), tries = 0
        cdef int bits = 65 - leading_zeros(self.most)
        cdef Py_ssize_t size = more, room = self.used + more, i
        cdef double* scores = <double*>resized(NULL, 2 * room * sizeof(double) + (sizeof(uint32_t) << bits))
        for i in range(more):
            scores[i] = coming[i]
        for i in range(self.used):
            scores[size] = self.bins[i].edge
            size += is_live(&self.bins[i])
        while low < high:
            level = min(max(level, low), high - 1) if tries < 3 else (low + high) // 2
            tries += 1
            find_edges(scores + room, scores, size, level)
            if are_few(scores + room, size, self.most, level, <uint32_t*>(scores + 2 * room), bits):
                high = level
            else:
                low = level + 1
                if more and tries <= 3:
                    break
        PyMem_Free(scores)
        likely_level = low or likely_level
        return low


cdef bint are_few(const double* edges, Py_ssize_t size, Py_ssize_t most, int level, uint32_t* index, int bits) noexcept:
    """Whether `most` of the edges or fewer are distinct."""
    cdef Py_ssize_t i, distinct = 0
    cdef size_t slot
    memset(index, 0, sizeof(uint32_t) << bits)
    for i in range(size):
        if distinct > most or distinct + size - i <= most:
            break
        slot = home(edges[i], level, 64 - bits)
        # One branch, which is seldom taken. An unused slot looks at the number before the edges.
        while (index[slot] != 0) & (to_bits((edges - 1)[index[slot]]) != to_bits(edges[i])):
            slot = (slot + 1) & (1ULL << bits) - 1
        distinct += index[slot] == 0
        index[slot] = i + 1
    return distinct <= most
