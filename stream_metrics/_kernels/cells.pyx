# cython: language_level=3, boundscheck=False, wraparound=False, initializedcheck=False, cdivision=True
"""The sparse store behind a confusion matrix. twin.py says what each method does."""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free, PyMem_Realloc
from libc.stdint cimport uint64_t
from libc.string cimport memset

from .fixed cimport from_int, join_limbs, to_int

from threading import RLock

import numpy as np

from .._formulas.metric import Counts
from .table import Table

cdef Class UNSEEN
cdef object new_tuple = tuple.__new__


@cython.final
cdef class Guard:
    """A re-entrant lock that shortcuts can look at for free: they stand back while anyone holds it."""

    def __cinit__(self):
        self.lock = RLock()

    def __enter__(self):
        self.lock.acquire()
        self.depth += 1

    def __exit__(self, kind, error, traceback):
        self.depth -= 1
        self.lock.release()


cdef extern from *:
    void prefetch "__builtin_prefetch"(const void* address)


cdef inline uint32_t home(Class* row, int32_t pred) noexcept:
    return <uint64_t>(<uint32_t>pred * 0x9E3779B9U) * row.slots >> 32


cdef inline Cell* find(Class* row, int32_t pred) noexcept:
    """The slot that holds this cell, or the unused one where it would go."""
    cdef uint32_t slot = home(row, pred)
    while row.cells[slot].key and row.cells[slot].key != pred + 1:
        slot = slot + 1 if slot + 1 < row.slots else 0
    return &row.cells[slot]


cdef int make_room(Class* row, uint32_t more) except -1:
    """Rebuild a row that would be over three quarters full. Emptied cells are dropped here."""
    if 4 * (<uint64_t>row.used + more) <= 3 * <uint64_t>row.slots:
        return 0
    cdef Cell* old = row.cells
    cdef uint32_t slot, old_slots = row.slots, live = 0
    for slot in range(old_slots):
        live += old[slot].rows != 0
    cdef uint32_t slots = 2 * live + more + more // 2 + 2
    cdef Cell* cells = <Cell*>PyMem_Calloc(slots, sizeof(Cell))
    if cells == NULL:
        raise MemoryError
    row.cells, row.slots, row.used = cells, slots, live
    for slot in range(old_slots):
        if old[slot].rows:
            find(row, old[slot].key - 1)[0] = old[slot]
    PyMem_Free(old)
    return 0


@cython.final
cdef class Cells:
    def __cinit__(self, Guard guard not None):
        self.guard, self.codes, self.spare_codes = guard, {}, []

    def __dealloc__(self):
        for code in range(self.issued):
            PyMem_Free(self.classes[code].cells)
        PyMem_Free(self.classes)

    def __iter__(self):
        return iter(self.codes)

    @property
    def units(self):
        return to_int(self.total)

    def cell(self, true, pred):
        if true not in self.codes or pred not in self.codes:
            return 0, 0
        cdef Cell* cell = self.slot(self.codes[true], self.codes[pred])
        return (0, 0) if cell == NULL else (cell.rows, to_int(cell.units))

    def against_rest(self, label):
        code = self.codes.get(label)
        cdef Class* totals = &UNSEEN if code is None else &self.classes[<int32_t>code]
        cdef u128 fp = totals.predicted - totals.agreed, fn = totals.actual - totals.agreed
        counts = to_int(totals.agreed), to_int(fp), to_int(fn), to_int(self.total - totals.actual - fp)
        return new_tuple(Counts, counts)

    def add(self, true, pred, int64_t rows, units):
        self.bump(self.issue(true), self.issue(pred), rows, from_int(units))
        if rows < 0:
            self.retire(true)
            self.retire(pred)

    def add_table(self, table):
        cdef const int32_t[::1] true = table.true, pred = table.pred
        cdef const int64_t[::1] rows = table.rows
        cdef const uint64_t[:, ::1] weight = table.weight
        cdef int32_t[::1] codes = np.array([self.issue(label) for label in table.labels], np.int32)
        cdef Py_ssize_t i, end, size = rows.shape[0]
        cdef u128 units
        cdef Class* row
        for i in range(size):
            if i + 24 < size:
                row = &self.classes[codes[true[i + 24]]]
                prefetch(row.cells + home(row, codes[pred[i + 24]]))
            row = &self.classes[codes[true[i]]]
            if not row.slots:
                # Tables mostly come a row at a time, so a new row can be sized once.
                end = i
                while end < size and true[end] == true[i] and end - i < self.issued:
                    end += 1
                make_room(row, end - i)
            units = join_limbs(0, rows[i]) if weight is None else join_limbs(weight[i, 0], weight[i, 1])
            self.bump(codes[true[i]], codes[pred[i]], rows[i], units)

    def table(self):
        cdef Py_ssize_t size = 0
        cdef int32_t code
        cdef uint32_t slot
        cdef bint weighted = False
        cdef Cell* cell
        cdef int32_t[::1] places = np.zeros(self.issued, np.int32)
        for place, code in enumerate(self.codes.values()):
            places[code] = place
            for slot in range(self.classes[code].slots):
                cell = &self.classes[code].cells[slot]
                size += cell.rows != 0
                weighted |= cell.units != join_limbs(0, cell.rows)
        table = Table(
            list(self.codes), np.empty(size, np.int32), np.empty(size, np.int32), np.empty(size, np.int64),
            np.empty((size, 2), np.uint64) if weighted else None,
        )
        cdef int32_t[::1] true = table.true, pred = table.pred
        cdef int64_t[::1] rows = table.rows
        cdef uint64_t[:, ::1] weight = table.weight
        size = 0
        for code in self.codes.values():
            for slot in range(self.classes[code].slots):
                cell = &self.classes[code].cells[slot]
                if cell.rows:
                    true[size], pred[size], rows[size] = places[code], places[cell.key - 1], cell.rows
                    if weighted:
                        weight[size, 0], weight[size, 1] = <uint64_t>cell.units, <uint64_t>(cell.units >> 64)
                    size += 1
        return table

    cdef int32_t issue(self, label) except -1:
        """The label's code, a new one if need be."""
        cdef Class* classes
        code = self.codes.get(label)
        if code is not None:
            return code
        if self.spare_codes:
            code = self.spare_codes.pop()
        else:
            if self.issued == self.room:
                classes = <Class*>PyMem_Realloc(self.classes, (2 * self.room + 2) * sizeof(Class))
                if classes == NULL:
                    raise MemoryError
                self.classes, self.room = classes, 2 * self.room + 2
            memset(&self.classes[self.issued], 0, sizeof(Class))
            code = self.issued
            self.issued += 1
        self.codes[label] = code
        if type(label) is int and 0 <= label < SMALL:
            self.small_codes[<int>label] = code + 1
        return code

    cdef retire(self, label):
        """Forget a class that has no weight left. Its cells are all empty, so its code is safe to reuse."""
        code = self.codes.get(label)
        if code is None:
            return
        cdef Class* totals = &self.classes[<int32_t>code]
        if totals.actual == 0 and totals.predicted == 0:
            PyMem_Free(totals.cells)
            memset(totals, 0, sizeof(Class))
            self.spare_codes.append(self.codes.pop(label))
            if type(label) is int and 0 <= label < SMALL:
                self.small_codes[<int>label] = 0

    cdef Cell* slot(self, int32_t true, int32_t pred) noexcept:
        return find(&self.classes[true], pred) if self.classes[true].slots else NULL

    cdef int bump(self, int32_t true, int32_t pred, int64_t rows, u128 units) except -1:
        cdef Class* row = &self.classes[true]
        cdef Cell* cell = self.slot(true, pred)
        if cell == NULL or not cell.key:
            make_room(row, 1)
            cell = find(row, pred)
            cell.key = pred + 1
            row.used += 1
        cell.rows += rows
        cell.units += units
        row.actual += units
        self.classes[pred].predicted += units
        self.rows += rows
        self.total += units
        # A mask, since whether a prediction is right is what a branch cannot foresee.
        units &= -<u128>(true == pred)
        row.agreed += units
        self.agreed += units
        return 0
