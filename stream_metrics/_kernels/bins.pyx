# cython: language_level=3, boundscheck=False, wraparound=False, initializedcheck=False, cdivision=True
"""The hash table behind a score histogram. bins_twin.py says what each part does."""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.float cimport DBL_EPSILON, DBL_MAX
from libc.math cimport fabs
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from .fixed cimport from_int, join_limbs, to_bits, to_int, to_units, u128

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

cdef extern from *:
    """
    #define TINY 0x1p-40
    #define SCALE 0x1p57
    #define SLACK 1e-4
    #define SIGN (1ULL << 63)
    /* Unweighted rows are quick only where their constant weight reaches the arithmetic. */
    #undef CYTHON_INLINE
    #define CYTHON_INLINE inline __attribute__((always_inline))
    /* Built once for each width of vector, and chosen on import. All give the same bits. */
    #if defined(__x86_64__) && defined(__GLIBC__) && __GNUC__ >= 12
    #pragma GCC diagnostic ignored "-Wattributes"
    #define vectorized __attribute__((target_clones("arch=x86-64-v4", "avx2", "default"))) int
    #else
    #define vectorized int
    #endif
    """
    ctypedef int vectorized
    const double TINY, SCALE, SLACK
    const uint64_t SIGN

cdef struct Bin:
    uint64_t key  # The edge's bits with the sign flipped. No edge is -0.0, so 0 marks an unused slot.
    int64_t rows[2]
    u128 surplus[2]  # The weight beyond 1 a row, which unweighted rows need not touch.

cdef struct Sum:  # 192 bits
    uint64_t low
    u128 high

cdef struct Terms:  # What each row of a block adds. Floats, as few processors can convert a vector of them.
    int64_t outside[BLOCK]
    int64_t cell[BLOCK]
    double loss[BLOCK]
    double square[BLOCK]
    double chance[BLOCK]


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


cdef inline bint add_product(Sum* total, u128 units, uint64_t factor) noexcept:
    """Add signed units times a factor, and say whether the sum is now below zero."""
    cdef u128 low = <u128><uint64_t>units * factor + total.low
    total.low = <uint64_t>low
    total.high += (low >> 64) + <u128><int64_t>(units >> 64) * factor
    return total.high >> 127


cdef vectorized find_terms(Terms* terms, const double* scores, const uint8_t* flags, int size) noexcept:
    cdef double truth[BLOCK]
    cdef double chance, cell
    cdef Py_ssize_t i
    for i in range(size):
        truth[i] = flags[i] != 0
    for i in range(size):
        chance = clipped(scores[i], 0, 1)
        cell = <int>(chance * GRID)
        terms.outside[i] = (scores[i] < -SLACK) | (scores[i] > 1 + SLACK)
        # A cell holds its upper end, and the first holds 0 too, since the cast rounds towards it.
        terms.cell[i] = CELLS + 3 * <int>pick(chance <= cell / GRID, cell - 0.5, cell)
        terms.loss[i] = surprise(pick(truth[i] > 0, chance, 1 - chance)) * SCALE
        terms.square[i] = (chance - truth[i]) * (chance - truth[i]) * SCALE
        terms.chance[i] = chance * SCALE


cdef inline bint add_terms(Sum* sums, Terms* terms, int i, bint positive, int64_t rows, u128 units) noexcept:
    return (
        (terms.outside[i] != 0 and add_product(&sums[OUTSIDE], rows, 1))
        | add_product(&sums[LOSS + positive], units, <int64_t>terms.loss[i])
        | add_product(&sums[SQUARES], units, <int64_t>terms.square[i])
        | add_product(&sums[terms.cell[i] + positive], units, 1)
        | add_product(&sums[terms.cell[i] + 2], units, <int64_t>terms.chance[i])
    )


cdef bint add_sums(Sum* sums, double score, uint8_t positive, int64_t rows, u128 units) noexcept:
    cdef Terms terms
    find_terms(&terms, &score, &positive, 1)
    return add_terms(sums, &terms, 0, positive, rows, units)


cdef inline bint is_live(Bin* bin) noexcept:
    return bin.rows[0] | bin.rows[1] != 0


cdef inline u128 units_of(Bin* bin, bint positive) noexcept:
    return bin.surplus[positive] + join_limbs(0, bin.rows[positive])


@cython.final
cdef class Bins:
    cdef Bin* bins
    cdef Sum* totals
    cdef Py_ssize_t slots, used, live
    cdef int shift
    cdef u128 total
    cdef readonly int level
    cdef readonly int64_t rows

    def __cinit__(self, int level):
        self.level = level
        self.make_room(0)
        if level:
            self.totals = <Sum*>PyMem_Calloc(SUMS, sizeof(Sum))
            if self.totals == NULL:
                raise MemoryError

    def __dealloc__(self):
        PyMem_Free(self.bins)
        PyMem_Free(self.totals)

    def __len__(self):
        return self.live

    @property
    def units(self):
        return to_int(self.total)

    def first_sums(self, int size):
        size = min(size, SUMS) if self.level else 0
        return [to_int(self.totals[i].high) << 64 | self.totals[i].low for i in range(size)]

    @property
    def sums(self):
        return self.first_sums(SUMS)

    @sums.setter
    def sums(self, sums):
        for i in range(SUMS if self.level else 0):
            self.totals[i].low, self.totals[i].high = <uint64_t>from_int(sums[i]), from_int(sums[i] >> 64)

    def edge(self, double score):
        return lower_edge(score, self.level)

    def cell(self, double score, bint positive):
        cdef Bin* bin = self.find(to_bits(lower_edge(score, self.level)) ^ SIGN)
        return bin.rows[positive], to_int(units_of(bin, positive))

    def add(self, double score, bint positive, int64_t rows, units):
        cdef u128 amount = from_int(units)
        self.bump(lower_edge(score, self.level), positive, rows, amount)
        return not (self.level and add_sums(self.totals, score, positive, rows, amount))

    def add_rows(self, const double[::1] scores, is_positive, const double[::1] weights):
        cdef const uint8_t[::1] positive = is_positive.view(np.uint8)
        cdef double edges[BLOCK]
        cdef Terms terms
        cdef Py_ssize_t block, start, size, i
        cdef Sum* sums = self.totals
        cdef const uint8_t* flags
        for block in range((scores.shape[0] + BLOCK - 1) // BLOCK):
            start = block * BLOCK
            size, flags = min(BLOCK, scores.shape[0] - start), &positive[start]
            find_edges(edges, &scores[start], size, self.level)
            if sums:
                find_terms(&terms, &scores[start], flags, size)
            if weights is None:
                for i in range(size):
                    self.bump(edges[i], flags[i] != 0, 1, join_limbs(0, 1))
                for i in range(size if sums else 0):
                    add_terms(sums, &terms, i, flags[i] != 0, 1, join_limbs(0, 1))
            else:
                for i in range(size):
                    self.bump(edges[i], flags[i] != 0, 1, to_units(weights[start + i]))
                for i in range(size if sums else 0):
                    add_terms(sums, &terms, i, flags[i] != 0, 1, to_units(weights[start + i]))

    def absorb(self, Bins other not None):
        cdef Bin* bin
        cdef double score
        cdef int side, i
        # Slots come in the order of their hashes, which would pile up in a table that is still small.
        if self.level == other.level and self.slots < 2 * other.live:
            self.make_room(other.live)
        for bin in other.bins[:other.slots]:
            score = from_bits(bin.key ^ SIGN)
            for side in range(2):
                if bin.rows[side]:
                    self.bump(lower_edge(score, self.level), side, bin.rows[side], units_of(bin, side))
                    if self.level and not other.level:
                        add_sums(self.totals, score, side, bin.rows[side], units_of(bin, side))
        for i in range(SUMS if other.level else 0):
            add_product(&self.totals[i], other.totals[i].low, 1)
            self.totals[i].high += other.totals[i].high

    def table(self):
        cdef double[::1] edges = np.empty(self.live)
        cdef int64_t[:, ::1] rows = np.empty((self.live, 2), np.int64)
        cdef uint64_t[:, :, ::1] weight = np.empty((self.live, 2, 2), np.uint64)
        cdef Py_ssize_t i = 0
        cdef bint weighted = False
        cdef Bin* bin
        cdef int side
        for bin in self.bins[:self.slots]:
            if is_live(bin):
                edges[i] = from_bits(bin.key ^ SIGN)
                for side in range(2):
                    rows[i, side] = bin.rows[side]
                    weight[i, side, 0] = <uint64_t>units_of(bin, side)
                    weight[i, side, 1] = <uint64_t>(units_of(bin, side) >> 64)
                    weighted |= bin.surplus[side] != 0
                i += 1
        return edges.base, rows.base, weight.base if weighted else None

    cdef inline Bin* find(self, uint64_t key) noexcept:
        """The slot that holds this key, or the unused one where it would go."""
        # Rotated, neighbouring bins are consecutive numbers, which this multiplier spreads evenly.
        cdef uint64_t rotated = key >> (self.level & 63) | key << (-self.level & 63)
        cdef Py_ssize_t slot = rotated * 0x9E3779B97F4A7C15ULL >> self.shift
        while self.bins[slot].key != key and self.bins[slot].key:
            slot = (slot + 1) & (self.slots - 1)
        return &self.bins[slot]

    cdef int make_room(self, Py_ssize_t more) except -1:
        """Rebuild the table so that it would be at most half full. Emptied bins are dropped here."""
        cdef Bin* old = self.bins
        cdef Py_ssize_t slot, old_slots = self.slots
        cdef int bits = 2
        while (<Py_ssize_t>1 << bits) < 2 * (self.live + more):
            bits += 1
        cdef Bin* bins = <Bin*>PyMem_Calloc(<size_t>1 << bits, sizeof(Bin))
        if bins == NULL:
            raise MemoryError
        self.bins, self.slots, self.shift, self.used = bins, <Py_ssize_t>1 << bits, 64 - bits, self.live
        for slot in range(old_slots):
            if is_live(&old[slot]):
                self.find(old[slot].key)[0] = old[slot]
        PyMem_Free(old)
        return 0

    cdef inline int bump(self, double edge, bint positive, int64_t rows, u128 units) except -1:
        cdef uint64_t key = to_bits(edge) ^ SIGN
        cdef Bin* bin = self.find(key)
        if not is_live(bin):
            if not bin.key:
                if 2 * self.used > self.slots:
                    self.make_room(self.live // 2 + 1)
                    bin = self.find(key)
                bin.key = key
                self.used += 1
            self.live += 1
        bin.rows[positive] += rows
        bin.surplus[positive] += units - join_limbs(0, rows)
        if rows < 0 and not is_live(bin):
            self.live -= 1
        self.rows += rows
        self.total += units
        return 0
