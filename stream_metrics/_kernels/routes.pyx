# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, auto_pickle=False
"""Single rows sent straight to where a row like them went before. shortcuts_twin.py says what each method does.

A route holds no rule. It is learnt from a row that the general path has checked and counted, and is good for as long
as its slice, its step and its labels are still held.
"""

cimport cython
from libc.math cimport isfinite, llrint
from libc.stdint cimport int32_t, int64_t, uint64_t

from .cells cimport Cell, Cells, Guard, Latch
from .fixed cimport to_units, u128

import time
from functools import wraps

import numpy as np

cdef enum:
    MOST_ROUTES = 50_000
    MOST_TABLES = 4

cdef frozenset NUMPY_LABELS = frozenset(np.dtype(code).type for code in "?bhilqBHILQU")
cdef frozenset NUMBERS = frozenset([float, int, np.float64, np.float32])
cdef object new_tuple = tuple.__new__


@cython.final
cdef class Route:
    cdef list tables
    cdef int32_t firsts[MOST_TABLES]
    cdef int32_t rests[MOST_TABLES]
    cdef uint64_t losses[MOST_TABLES]
    cdef bint weighed[MOST_TABLES]
    cdef object add_score, positive, hold, row
    cdef bint scored


cdef inline bint is_number(value) except -1:
    """Of a type that runs no Python code, which could let another thread in."""
    if type(value) is float:
        return True
    return type(value) in NUMBERS and (type(value) is not int or -1e15 < value < 1e15)


@cython.final
cdef class Routes:
    cdef dict known
    cdef Latch latch
    cdef object absent, read_time
    cdef bint score_second
    cdef int64_t grain, max_future

    def __cinit__(self, Guard guard not None, absent, bint score_second, int64_t grain, int64_t max_future, read_time):
        self.known, self.latch, self.absent, self.score_second = {}, guard.latches[0], absent, score_second
        self.grain, self.max_future, self.read_time = grain, max_future, read_time

    def clear(self):
        self.known.clear()

    cdef inline bint is_plain(self, value) except -1:
        if type(value) is int or type(value) is str or type(value) is bool or value is self.absent or value is None:
            return True
        return type(value) in NUMPY_LABELS or (is_number(value) and -1e15 < <double>value < 1e15)

    cdef spelling(self, value, bint may_be_tuple):
        """What stands for the value in a route's key, or this object itself if nothing can."""
        if self.is_plain(value):
            return value
        if type(value) is dict and value:
            for name, label in (<dict>value).items():
                if type(name) is not str or not self.is_plain(label):
                    return self
            return tuple((<dict>value).items())
        if may_be_tuple and type(value) is tuple:
            for label in <tuple>value:
                if not self.is_plain(label):
                    return self
            return value
        return self

    cdef inline key(self, y_true, y_pred, by, int64_t micros):
        y_pred, by = self.spelling(y_pred, False), self.spelling(by, True)
        if y_pred is self or by is self or not self.is_plain(y_true) or micros < 0:
            return None
        return (y_true, y_pred, by, micros // self.grain) if self.grain else (y_true, y_pred, by)

    def learn(self, y_true, y_pred, score, at, by, list entries, bins, positive, hold, row):
        cdef Route route = Route()
        cdef Cells cells
        if self.score_second and score is self.absent:
            y_pred, score = score, y_pred
        key = self.key(y_true, y_pred, by, at or 0)
        if key is None or len(entries) > MOST_TABLES:
            return
        route.tables, route.scored, route.hold, route.row = [], score is not self.absent, hold, row
        route.add_score, route.positive = None if bins is None else bins.try_to_add, positive
        for i, (cells, first, rest, weighed) in enumerate(entries):
            route.weighed[i] = weighed
            route.tables.append(cells)
            route.firsts[i], route.rests[i], route.losses[i] = cells.codes[first], cells.codes[rest], cells.losses
        if len(self.known) >= MOST_ROUTES:
            self.known.clear()
        self.known[key] = route

    cpdef bint count(self, y_true, y_pred, score, w, at, by, int sign=1) except -1:
        cdef int64_t micros = 0, now
        cdef Py_ssize_t i
        cdef Cells cells
        cdef Cell* cell
        cdef u128 units
        if not self.known or not is_number(w) or not 1e-9 <= <double>w <= 1e12:
            return False
        if self.grain:
            micros = now = <int64_t>time.time_ns() // 1000
            if type(at) is float or type(at) is int:
                if not (is_number(at) and 0 <= <double>at < 1e11):
                    return False
                micros = llrint(<double>at * 1e6)
            elif at is not None:
                micros = self.read_time(at)
            if micros > now + self.max_future:
                return False
        elif at is not None:
            return False
        if self.score_second and score is self.absent:
            y_pred, score = score, y_pred
        cdef Route route = self.known.get(self.key(y_true, y_pred, by, micros))
        if route is None or self.latch.depth or route.scored != (score is not self.absent):
            return False
        if route.scored:
            if not (is_number(score) and isfinite(score)):
                return False
            score = <double>score + 0.0
        for i in range(len(route.tables)):
            cells = <Cells>route.tables[i]
            if cells.latch.depth or cells.losses != route.losses[i] or cells.total >> 126 or cells.rows >> 62:
                return False
            if sign < 0:  # Only where no cell is left empty, so that nothing else changes.
                cell, units = cells.slot(route.firsts[i], route.rests[i]), to_units(w if route.weighed[i] else 1.0)
                if cell == NULL or cell.rows < 2 or cell.units <= units:
                    return False
        if route.hold is not None:
            if sign < 0:
                return False
            row = route.row
            if route.scored or <double>w != 1:
                values = {**row[0], "score": score} if route.scored else row[0]
                row = new_tuple(type(row), (values, <double>w, row[2], row[3]))
            route.hold(row)
        if route.add_score is not None and not route.add_score(score, route.positive, w, sign):
            return False
        for i in range(len(route.tables)):
            cells = <Cells>route.tables[i]
            cells.bump_row(route.firsts[i], route.rests[i], w if route.weighed[i] else 1.0, sign)
        return True


def routed(general):
    absent = general.__defaults__[0]

    @wraps(general)
    def update(self, y_true=absent, y_pred=absent, w=1.0, *, score=absent, at=None, by=absent, cluster=absent):
        cdef Routes routes = self._routes
        if cluster is not absent:
            general(self, y_true, y_pred, w, score=score, at=at, by=by, cluster=cluster)
        elif routes is None or not routes.count(y_true, y_pred, score, w, at, by):
            general(self, y_true, y_pred, w, score=score, at=at, by=by)

    return update
