# cython: language_level=3, boundscheck=False, wraparound=False, initializedcheck=False, cdivision=True
"""The hash table behind a score histogram. bins_twin.py says what each part does."""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.float cimport DBL_EPSILON, DBL_MAX
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from .fixed cimport from_int, join_limbs, to_int, to_units, u128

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
    """
    const double TINY, SCALE, SLACK
    const uint64_t SIGN

cdef struct Bin:
    uint64_t key  # The edge's bits with the sign flipped. No edge is -0.0, so 0 marks an unused slot.
    int64_t rows[2]
    u128 surplus[2]  # The weight beyond 1 a row, which unweighted rows need not touch.

cdef struct Sum:  # 192 bits
    uint64_t low
    u128 high

cdef double CELL_STARTS[GRID + 1]
CELL_STARTS[:] = [-1, *(np.arange(1, GRID + 1) / GRID)]


cdef inline uint64_t to_bits(double value) noexcept:
    cdef uint64_t bits
    memcpy(&bits, &value, 8)
    return bits


cdef inline double from_bits(uint64_t bits) noexcept:
    cdef double value
    memcpy(&value, &bits, 8)
    return value


cdef inline double rounded_up(double size, uint64_t mask, double limit) noexcept:
    return from_bits(min((to_bits(size) + mask) & ~mask, to_bits(limit)))


cdef inline double lower_edge(double score, int level) noexcept:
    if level == 0 or level == LAST_LEVEL:
        return -DBL_MAX if level else score
    cdef uint64_t mask = (1ULL << level) - 1, flip, bits
    if TINY <= score < 1:
        # Both halves at once, since a branch could not foresee which one a probability is in.
        flip = -<uint64_t>(score >= 0.5)
        bits = (to_bits(min(score, 1 - score)) + (mask & flip)) & ~mask
        bits = min(max(bits, to_bits(TINY) & ~flip), to_bits(0.5))
        return from_bits(to_bits(1 - from_bits(bits)) & flip | bits & ~flip)
    if score >= 1:
        return from_bits(max(to_bits(score) & ~mask, to_bits(1)))
    if score < -TINY:
        return -rounded_up(-score, mask, DBL_MAX)
    mask = (1ULL << min(level + TINY_EXTRA, 63)) - 1
    return -rounded_up(-score, mask, TINY) if score < 0 else from_bits(to_bits(score) & ~mask)


cdef inline double surprise(double score, double positive) noexcept:
    cdef double chance = score if positive else 1 - score
    cdef uint64_t bits = to_bits(min(max(chance, DBL_EPSILON), 1 - DBL_EPSILON))
    cdef uint64_t biased = (bits + to_bits(1) - to_bits(0.7071067811865476)) >> 52
    cdef double fraction = from_bits(bits + to_bits(1) - (biased << 52))
    cdef double exponent = from_bits(to_bits(2.0**52) | biased) - (2.0**52 + 1023)
    cdef double ratio = (fraction - 1) / (fraction + 1), square = ratio * ratio, series = 2.0 / 19
    cdef int odd
    for odd in range(17, 0, -2):
        series = series * square + 2.0 / odd
    return -(exponent * 0.6931471805599453 + ratio * series)


cdef inline bint add_product(Sum* total, u128 units, uint64_t factor) noexcept:
    """Add signed units times a factor, and say whether the sum is now below zero."""
    cdef u128 low = <u128><uint64_t>units * factor + total.low
    total.low = <uint64_t>low
    total.high += (low >> 64) + <u128><int64_t>(units >> 64) * factor
    return total.high >> 127


cdef inline bint add_sums(Sum* sums, double score, bint positive, double loss, int64_t rows, u128 units) noexcept:
    cdef double chance = min(max(score, 0), 1), error = chance - positive
    cdef int32_t cell = <int32_t>(chance * GRID)
    cell = CELLS + 3 * (cell - (chance <= CELL_STARTS[cell]))
    return (
        (chance != score and add_product(&sums[OUTSIDE], rows, (score < -SLACK) | (score > 1 + SLACK)))
        | add_product(&sums[LOSS + positive], units, <int64_t>(loss * SCALE))
        | add_product(&sums[SQUARES], units, <int64_t>(error * error * SCALE))
        | add_product(&sums[cell + positive], units, 1)
        | add_product(&sums[cell + 2], units, <int64_t>(chance * SCALE))
    )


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

    @property
    def sums(self):
        return [to_int(self.totals[i].high) << 64 | self.totals[i].low for i in range(SUMS if self.level else 0)]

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
        self.bump(score, positive, rows, amount)
        return not (self.level and add_sums(self.totals, score, positive, surprise(score, positive), rows, amount))

    def add_rows(self, const double[::1] scores, is_positive, const double[::1] weights):
        cdef const uint8_t[::1] positive = is_positive.view(np.uint8)
        cdef double losses[BLOCK]
        cdef Py_ssize_t start, size, i
        cdef const double* score
        cdef const uint8_t* flag
        for start in range(0, scores.shape[0], BLOCK):
            size, score, flag = min(BLOCK, scores.shape[0] - start), &scores[start], &positive[start]
            if self.level:
                # Loops of their own, which the compiler turns into vector instructions.
                for i in range(size):
                    losses[i] = flag[i]
                for i in range(size):
                    losses[i] = surprise(score[i], losses[i])
            if weights is not None:
                for i in range(size):
                    self.bump(score[i], flag[i] != 0, 1, to_units(weights[start + i]))
                for i in range(size if self.level else 0):
                    add_sums(self.totals, score[i], flag[i] != 0, losses[i], 1, to_units(weights[start + i]))
            else:
                for i in range(size):
                    self.bump(score[i], flag[i] != 0, 1, join_limbs(0, 1))
                for i in range(size if self.level else 0):
                    add_sums(self.totals, score[i], flag[i] != 0, losses[i], 1, join_limbs(0, 1))

    def absorb(self, Bins other not None):
        cdef Bin* bin
        cdef double score
        cdef int side, i
        # Slots come in the order of their hashes, which would pile up in a table that is still small.
        if self.slots < 2 * other.live:
            self.make_room(other.live)
        for bin in other.bins[:other.slots]:
            score = from_bits(bin.key ^ SIGN)
            for side in range(2):
                if bin.rows[side]:
                    self.bump(score, side, bin.rows[side], units_of(bin, side))
                    if self.level and not other.level:
                        add_sums(self.totals, score, side, surprise(score, side), bin.rows[side], units_of(bin, side))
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

    cdef inline int bump(self, double score, bint positive, int64_t rows, u128 units) except -1:
        cdef uint64_t key = to_bits(lower_edge(score, self.level)) ^ SIGN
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
