# cython: language_level=3, boundscheck=False, wraparound=False, initializedcheck=False, cdivision=True
"""The sparse store of counts, and its lock. cells_twin.py says what each method does.

A method that changes counts calls no Python code and keeps the GIL, so nothing can come between its parts.
"""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free, PyMem_Realloc
from libc.string cimport memset

from .fixed cimport add_square, add_squares, from_int, join_limbs, to_int, to_units

import os
from threading import RLock

import numpy as np

from .._formulas.metric import Counts
from .table import NO_ANSWER, Table

cdef Line UNSEEN
cdef object new_tuple = tuple.__new__
cdef long forks = 0


def _count_fork():
    global forks
    forks += 1


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_count_fork)


@cython.final
cdef class Latch:
    """A re-entrant lock that shortcuts can look at for free: they stand back while anyone holds it."""

    def __cinit__(self):
        self.lock, self.forks = RLock(), forks


cdef int hold(Latch latch) except -1:
    if latch.forks != forks:
        latch.forks = forks
        if latch.lock.acquire(False):
            latch.lock.release()
        else:  # Its holder stayed behind in the parent.
            latch.lock, latch.depth = RLock(), 0
    latch.lock.acquire()
    latch.depth += 1
    return 0


cdef int release(list latches) except -1:
    cdef Latch latch
    for latch in latches:
        latch.depth -= 1
        latch.lock.release()
    return 0


@cython.final
cdef class Guard:
    def __cinit__(self, *others):
        cdef Guard other
        if others:
            self.latches = sorted({latch for other in others for latch in other.latches}, key=id)
        else:
            self.latches = [Latch()]

    def __enter__(self):
        cdef Py_ssize_t held
        for held in range(len(self.latches)):
            try:
                hold(self.latches[held])
            except BaseException:
                release(self.latches[:held])
                raise

    def __exit__(self, kind, error, traceback):
        release(self.latches)


cdef extern from *:
    void prefetch "__builtin_prefetch"(const void* address)


cdef inline uint32_t home(Line* row, int32_t rest) noexcept:
    return <uint64_t>(<uint32_t>rest * 0x9E3779B9U) * row.slots >> 32


cdef inline Cell* find(Line* row, int32_t rest) noexcept:
    """The slot that holds this cell, or the unused one where it would go."""
    cdef uint32_t slot = home(row, rest)
    while row.cells[slot].key and row.cells[slot].key != rest + 1:
        slot = slot + 1 if slot + 1 < row.slots else 0
    return &row.cells[slot]


cdef int make_room(Line* row, uint32_t more) except -1:
    """Rebuild a row that would be over three quarters full. Emptied cells are dropped here."""
    if 4 * (<uint64_t>row.used + more) <= 3 * <uint64_t>row.slots:
        return 0
    cdef Cell* old = row.cells
    cdef uint32_t slot, old_slots = row.slots, live = 0
    for slot in range(old_slots):
        live += old[slot].rows != 0
    cdef uint32_t slots = 2 * live + more + more // 2 + 2
    cdef Cell* cells = <Cell*>PyMem_Calloc(slots, sizeof(Cell))
    cdef Squares* old_surplus = row.surplus
    cdef Squares* surplus = <Squares*>PyMem_Calloc(slots, sizeof(Squares)) if old_surplus else NULL
    if cells == NULL or (old_surplus and not surplus):
        PyMem_Free(cells)
        PyMem_Free(surplus)
        raise MemoryError
    row.cells, row.surplus, row.slots, row.used = cells, surplus, slots, live
    for slot in range(old_slots):
        if old[slot].rows:
            cell = find(row, old[slot].key - 1)
            cell[0] = old[slot]
            if surplus:
                surplus[cell - cells] = old_surplus[slot]
    PyMem_Free(old)
    PyMem_Free(old_surplus)
    return 0


cdef inline void write_limbs(uint64_t* limbs, u128 value) noexcept:
    limbs[0], limbs[1] = <uint64_t>value, <uint64_t>(value >> 64)


cdef inline bint write_weight(uint64_t* limbs, Line* row, Cell* cell, bint with_squares) noexcept:
    """A cell's line of `Table.weight`, and whether that differs from what unweighted rows give."""
    cdef Squares squares = row.surplus[cell - row.cells] if row.surplus else Squares(0, 0)
    write_limbs(limbs, cell.units)
    if with_squares:
        write_limbs(limbs + 2, 0 if cell.lacks_squares else squares.fraction)
        write_limbs(limbs + 4, 0 if cell.lacks_squares else squares.whole + <u128>cell.rows)
    return cell.units != join_limbs(0, cell.rows) or cell.lacks_squares or squares.fraction | squares.whole != 0


@cython.final
cdef class Cells:
    def __cinit__(self, Guard guard not None, bint keeps_squares):
        self.latch, self.codes, self.keys, self.spare_codes = guard.latches[0], {}, [], []
        self.no_answer, self.keeps_squares = -1, keeps_squares

    def __dealloc__(self):
        for code in range(self.issued):
            PyMem_Free(self.lines[code].cells)
            PyMem_Free(self.lines[code].surplus)
        PyMem_Free(self.lines)

    def __iter__(self):
        return iter(self.codes)

    @property
    def units(self):
        return to_int(self.total)

    def sample(self, bint first, Py_ssize_t most):
        cdef Line* line
        found = []
        for key, code in self.codes.items():
            line = &self.lines[<int32_t>code]
            if line.as_first if first else line.as_rest:
                found.append(key)
                if len(found) == most:
                    break
        return found

    def knows(self, firsts, rests):
        for key in firsts:
            if not self.line(key).as_first:
                return False
        for key in rests:
            if not self.line(key).as_rest:
                return False
        return True

    def cell(self, first, rest):
        if first not in self.codes or rest not in self.codes:
            return 0, 0
        cdef Cell* cell = self.slot(self.codes[first], self.codes[rest])
        return (0, 0) if cell == NULL else (cell.rows, to_int(cell.units))

    def rows_under(self, first):
        cdef Line* row = self.line(first)
        cdef int64_t rows = 0
        for slot in range(row.slots):
            rows += row.cells[slot].rows
        return rows

    def against_rest(self, label):
        cdef Line* totals = self.line(label)
        cdef u128 fp = totals.predicted - totals.agreed, fn = totals.actual - totals.agreed
        counts = to_int(totals.agreed), to_int(fp), to_int(fn), to_int(self.total - totals.actual - fp)
        return new_tuple(Counts, counts)

    def add(self, first, rest, int64_t rows, units):
        self.bump_weighed(self.issue(first), self.issue(rest), rows, from_int(units), NULL)

    def add_row(self, first, rest, double weight, int sign):
        self.bump_row(self.issue(first), self.issue(rest), weight, sign)

    def add_table(self, table):
        cdef const int32_t[::1] first = table.first, rest = table.rest
        cdef const int64_t[::1] rows = table.rows
        cdef const uint64_t[:, ::1] weight = table.weight
        cdef Py_ssize_t i, end, size = rows.shape[0]
        cdef list keys = [*table.firsts, *table.rests]
        cdef size_t rests = len(table.rests), firsts = len(keys) - rests
        cdef bint sound = first.shape[0] == rest.shape[0] == size
        sound &= weight is None or (weight.shape[0] == size and weight.shape[1] in (2, 6))
        for i in range(size if sound else 0):
            sound &= (<size_t>first[i] < firsts) & (<size_t>rest[i] < rests) & (rows[i] > 0)
        if not sound:
            raise ValueError("its columns do not fit each other")
        cdef bytearray memory = bytearray(sizeof(int32_t) * len(keys))
        cdef int32_t* codes = <int32_t*><char*>memory
        cdef int32_t* rest_codes = codes + firsts
        for i, key in enumerate(keys):
            codes[i] = self.issue(key)
        cdef uint32_t slot
        cdef Squares squares
        cdef Line* row
        for i in range(size):
            if i + 24 < size:
                row = &self.lines[codes[first[i + 24]]]
                slot = home(row, rest_codes[rest[i + 24]])
                prefetch(row.cells + slot)
                if row.surplus:
                    prefetch(row.surplus + slot)
            row = &self.lines[codes[first[i]]]
            if not row.slots:
                # Tables mostly come a row at a time, so a new row can be sized once.
                end = i
                while end < size and first[end] == first[i] and end - i < self.issued:
                    end += 1
                make_room(row, end - i)
            if weight is None:
                self.bump(codes[first[i]], rest_codes[rest[i]], rows[i], join_limbs(0, rows[i]))
                continue
            if weight.shape[1] > 2:
                squares = Squares(join_limbs(weight[i, 2], weight[i, 3]), join_limbs(weight[i, 4], weight[i, 5]))
            self.bump_weighed(
                codes[first[i]], rest_codes[rest[i]], rows[i], join_limbs(weight[i, 0], weight[i, 1]),
                &squares if weight.shape[1] > 2 else NULL,
            )
        for i in range(firsts + rests):
            self.retire(codes[i])

    def drop(self, firsts):
        cdef Line* row
        cdef Cell* cell
        cdef int32_t code
        for key in self.sample(True, -1) if firsts is None else firsts:
            row = self.line(key)
            code, cell = self.codes.get(key, 0), row.cells
            while row.as_first:
                if cell.rows:
                    self.bump(code, cell.key - 1, -cell.rows, -cell.units)
                cell += 1

    def table(self, firsts=None):
        cdef list wanted = list(self.codes.values() if firsts is None else map(self.codes.get, firsts))
        cdef Py_ssize_t size = 0, place
        cdef bint weighted = False
        cdef Line* row
        cdef Cell* cell
        wanted = [code for code in wanted if code is not None and self.lines[<int32_t>code].as_first]
        for code in wanted:
            size += self.lines[<int32_t>code].as_first
        numbers = np.empty((2, size), np.int32)
        cdef int32_t[:, ::1] codes = numbers
        cdef int64_t[::1] rows = np.empty(size, np.int64)
        cdef uint64_t[:, ::1] weight = (
            np.empty((size, 6 if self.keeps_squares else 2), np.uint64) if self.was_weighed else None
        )
        cdef list rests = []
        cdef dict places = {}
        # Looking codes up in an array costs every key, and in a dict more for every cell.
        cdef int32_t[::1] known = np.zeros(self.issued, np.int32) if self.issued < 200 * size else None
        cdef int32_t number
        size = 0
        for place, code in enumerate(wanted):
            row = &self.lines[<int32_t>code]
            for cell in row.cells[:row.slots]:
                if cell.rows:
                    number = places.get(cell.key, 0) if known is None else known[cell.key - 1]
                    if not number:
                        rests.append(self.keys[cell.key - 1])
                        number = len(rests)
                        if known is None:
                            places[cell.key] = number
                        else:
                            known[cell.key - 1] = number
                    codes[0, size], codes[1, size], rows[size] = place, number - 1, cell.rows
                    if self.was_weighed:
                        weighted |= write_weight(&weight[size, 0], row, cell, self.keeps_squares)
                    size += 1
        keys = [self.keys[code] for code in wanted]
        return new_tuple(Table, (keys, numbers[0], rests, numbers[1], rows.base, weight.base if weighted else None))

    cdef int32_t issue(self, key) except -1:
        """The key's code, a new one if need be."""
        cdef Line* lines
        code = self.codes.get(key)
        if code is not None:
            return code
        if self.spare_codes:
            code = self.spare_codes.pop()
        else:
            if self.issued == self.room:
                lines = <Line*>PyMem_Realloc(self.lines, (2 * self.room + 2) * sizeof(Line))
                if lines == NULL:
                    raise MemoryError
                self.lines, self.room = lines, 2 * self.room + 2
            memset(&self.lines[self.issued], 0, sizeof(Line))
            self.keys.append(None)
            code = self.issued
            self.issued += 1
        self.codes[key], self.keys[code], self.positive = code, key, None
        self.changes += 1
        if type(key) is int and 0 <= key < SMALL:
            self.small_codes[<int>key] = code + 1
        elif type(key) is str and key == NO_ANSWER:
            self.no_answer = code
        return code

    cdef int retire(self, int32_t code) except -1:
        """Forget a key that no cell with rows has. Its code is then safe to use again."""
        cdef Line* line = &self.lines[code]
        key = self.keys[code]
        if line.as_first or line.as_rest or self.codes.get(key) != code:
            return 0
        PyMem_Free(line.cells)
        PyMem_Free(line.surplus)
        memset(line, 0, sizeof(Line))
        self.spare_codes.append(self.codes.pop(key))
        self.keys[code] = self.positive = None
        self.changes += 1
        if type(key) is int and 0 <= key < SMALL:
            self.small_codes[<int>key] = 0
        elif code == self.no_answer:
            self.no_answer = -1
        return 0

    cdef Line* line(self, key) except NULL:
        code = self.codes.get(key)
        return &UNSEEN if code is None else &self.lines[<int32_t>code]

    cdef Cell* slot(self, int32_t first, int32_t rest) noexcept:
        return find(&self.lines[first], rest) if self.lines[first].slots else NULL

    cdef int bump_row(self, int32_t first, int32_t rest, double weight, int sign) except -1:
        if weight == 1:
            return self.bump(first, rest, sign, join_limbs(0, sign))
        cdef Squares squares = Squares(0, 0)
        add_square(&squares, weight, 1)
        if sign < 0:
            squares = Squares(-squares.fraction, ~squares.whole + (squares.fraction == 0))
        return self.bump_weighed(first, rest, sign, to_units(weight) if sign > 0 else -to_units(weight), &squares)

    cdef int bump_weighed(self, int32_t first, int32_t rest, int64_t rows, u128 units, Squares* squares) except -1:
        """Without `squares`, they are those of `implied_square`."""
        cdef Line* row = &self.lines[first]
        self.bump(first, rest, rows, units)
        if squares == NULL and units == join_limbs(0, rows):
            return 0
        self.was_weighed = True
        cdef Cell* cell = self.slot(first, rest) if self.keeps_squares else NULL
        if cell == NULL or not cell.rows:
            return 0
        if squares == NULL or not squares.fraction | squares.whole:
            cell.lacks_squares = True
            return 0
        if row.surplus == NULL:
            row.surplus = <Squares*>PyMem_Calloc(row.slots, sizeof(Squares))
            if row.surplus == NULL:
                raise MemoryError
        add_squares(&row.surplus[cell - row.cells], squares.fraction, squares.whole - <u128>rows)
        return 0

    cdef int bump(self, int32_t first, int32_t rest, int64_t rows, u128 units) except -1:
        cdef Line* row = &self.lines[first]
        cdef Line* column = &self.lines[rest]
        cdef Cell* cell = self.slot(first, rest)
        if cell == NULL or not cell.rows:
            if cell == NULL or not cell.key:
                make_room(row, 1)
                cell = find(row, rest)
                cell.key = rest + 1
                row.used += 1
            row.as_first += 1
            column.as_rest += 1
        cell.rows += rows
        cell.units += units
        row.actual += units
        column.predicted += units
        self.rows += rows
        self.total += units
        # A mask, since whether a prediction is right is what a branch cannot foresee.
        units &= -<u128>(first == rest)
        row.agreed += units
        self.agreed += units
        if not cell.rows:
            cell.lacks_squares = False
            if row.surplus:
                row.surplus[cell - row.cells] = Squares(0, 0)
            row.as_first -= 1
            column.as_rest -= 1
            if not (row.as_first and column.as_rest):
                self.losses += 1
                self.retire(first)
                self.retire(rest)
        return 0
