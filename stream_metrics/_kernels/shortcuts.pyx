# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False, auto_pickle=False
"""The commonest calls on a confusion matrix, served without a Python frame.

A shortcut handles only what needs no rule: labels that the matrix already holds, ordinary weights, defined
values. Anything else goes to the general path, which gives the same result. Each runs whole under the GIL.
"""

cimport cython
from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from cpython.bytes cimport PyBytes_AS_STRING
from cpython.dict cimport PyDict_GetItemWithError
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.object cimport PyObject
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from .cells cimport SMALL, Cells, Line
from .fixed cimport join_limbs, to_double, to_units, u128
from .program cimport DECLINED, DEFINED, UNDEFINED, Program

from array import array

import numpy as np

cdef enum:
    UNKNOWN = -1
    SHORT_BATCH = 2048

ctypedef struct Event:
    int32_t true, pred
    double weight

cdef Line UNSEEN
cdef tuple NO_LABEL = ()
cdef object ndarray = np.ndarray, int64 = np.dtype(np.int64), boolean = np.dtype(bool)
cdef frozenset NUMPY_LABELS = frozenset(np.dtype(code).type for code in "?bhilqBHILQU")


cdef inline int32_t code_of(Cells cells, label) except -2:
    cdef long long number
    cdef int overflow
    if label is True or label is False:
        return cells.small_codes[label is True] - 1
    if type(label) is int:
        number = PyLong_AsLongLongAndOverflow(label, &overflow)
        if 0 <= number < SMALL:
            return cells.small_codes[number] - 1
    elif type(label) is not str and type(label) not in NUMPY_LABELS:
        # Other types may run Python code to hash, and so let another thread in.
        if type(label) is not float or not -1e15 < <double>label < 1e15:
            return UNKNOWN
    cdef PyObject* code = PyDict_GetItemWithError(cells.codes, label)
    return UNKNOWN if code == NULL else <object>code


cdef inline bint is_open(Cells cells) noexcept:
    """No general call is under way, and the limits are far off."""
    return cells is not None and cells.latch.depth == 0 and cells.total >> 126 == 0 and cells.rows >> 62 == 0


cdef inline bint is_ordinary(w) except -1:
    return 1e-9 <= <double>w <= 1e12 if type(w) is float else type(w) is int and 0 < w < 1000000


def count_known(dict tables, dict labels, w):
    cdef Cells cells
    if not is_ordinary(w):
        return False
    for name, keys in labels.items():
        cells = tables[name]
        if not is_open(cells):
            return False
        for key in keys:
            if not (type(key) is int or type(key) is str or key is NO_LABEL) or not cells.line(key).as_first:
                return False
    for name, keys in labels.items():
        cells = tables[name]
        for key in keys:
            cells.bump_row(cells.codes[key], cells.codes[NO_LABEL], w, 1)
    return True


cdef inline bint read_event(Event* event, Cells cells, y_true, y_pred, w) except -1:
    if not (is_open(cells) and is_ordinary(w)):
        return False
    event.true, event.pred, event.weight = code_of(cells, y_true), code_of(cells, y_pred), w
    return event.true != UNKNOWN and event.pred != UNKNOWN


cdef Py_ssize_t codes_of(Cells cells, column, int32_t* codes) except -1:
    """Look up a short list, or array of int64 or bool. The number of rows, or 0 to decline."""
    cdef Py_buffer view
    cdef Py_ssize_t row, size
    cdef int64_t number
    if type(column) is list:
        size = len(<list>column)
        if size > SHORT_BATCH:
            return 0
        for row in range(size):
            codes[row] = code_of(cells, (<list>column)[row])
            if codes[row] == UNKNOWN:
                return 0
        return size
    if type(column) is not ndarray:
        return 0
    kind = column.dtype
    if kind is not int64 and kind is not boolean:
        return 0
    PyObject_GetBuffer(column, &view, PyBUF_STRIDES)
    try:
        if view.ndim != 1 or view.shape[0] > SHORT_BATCH:
            return 0
        for row in range(view.shape[0]):
            if view.itemsize == 8:
                memcpy(&number, <char*>view.buf + row * view.strides[0], 8)
            else:
                number = (<char*>view.buf)[row * view.strides[0]] != 0
            codes[row] = cells.small_codes[number] - 1 if 0 <= number < SMALL else code_of(cells, number)
            if codes[row] == UNKNOWN:
                return 0
        return view.shape[0]
    finally:
        PyBuffer_Release(&view)


cdef inline int per_class(quick, u128 tp, u128 actual, u128 predicted, u128 total, double* value) noexcept:
    """A formula given by its `Metric.terms`, or as a Program."""
    if type(quick) is not bytes:
        return (<Program>quick).run(value) if (<Program>quick).give(0, tp, actual, predicted, total) else DECLINED
    cdef const uint8_t* terms = <const uint8_t*>PyBytes_AS_STRING(quick)
    cdef u128 fp = predicted - tp, fn = actual - tp, tn = total - actual - fp
    cdef u128 below = terms[4] * tp + terms[5] * fp + terms[6] * fn + terms[7] * tn
    if below == 0:
        return UNDEFINED
    value[0] = to_double(terms[0] * tp + terms[1] * fp + terms[2] * fn + terms[3] * tn) / to_double(below)
    return DEFINED


cdef inline bint reads_negatives(quick) noexcept:
    if type(quick) is not bytes:
        return (<Program>quick).reads_negatives
    return PyBytes_AS_STRING(quick)[3] or PyBytes_AS_STRING(quick)[7]


cdef object class_mean(Cells cells, quick, bint by_support, Py_ssize_t classes):
    """The sum is exact, as math.fsum's is, because every addend is a whole number of 2**-96."""
    cdef u128 total = 0
    cdef double value = 0
    cdef int found
    cdef Line* totals
    if by_support and cells.total >> 94:
        return None
    for totals in cells.lines[:cells.issued]:
        if totals.actual == 0 and (totals.predicted == 0 or totals - cells.lines == cells.no_answer):
            continue
        found = per_class(quick, totals.agreed, totals.actual, totals.predicted, cells.total, &value)
        if found == UNDEFINED:
            continue
        if found == DECLINED or not 0 <= value <= 1:
            return None
        if by_support:
            value *= to_double(totals.actual) * 2.0**-64
        if value > 0:
            if value < 2.0**-44:
                return None
            total += to_units(value * 2.0**32)
    return to_double(total) * 2.0**-96 / (to_double(cells.total) * 2.0**-64 if by_support else classes)


@cython.final
cdef class Bound:
    """A Program for a whole matrix, and the codes of its classes in order while the matrix keeps its keys."""

    cdef Program program
    cdef int32_t[::1] codes
    cdef uint64_t changes


cdef class Shortcuts:
    cdef public Cells _cells
    cdef public bint _is_plain
    cdef public dict _bound

    cdef inline bint takes_truth(self, int32_t code) noexcept:
        return self._cells.lines[code].as_first or (self._is_plain and code != self._cells.no_answer)

    def update(self, y_true, y_pred, w=1.0):
        """Count one prediction, with weight `w`."""
        cdef Cells cells = self._cells
        cdef Event event
        if read_event(&event, cells, y_true, y_pred, w) and self.takes_truth(event.true):
            cells.bump_row(event.true, event.pred, event.weight, 1)
        else:
            self._change(y_true, y_pred, w, 1)

    def revert(self, y_true, y_pred, w=1.0):
        """Undo the `update` that had these arguments."""
        cdef Cells cells = self._cells
        cdef Event event
        if read_event(&event, cells, y_true, y_pred, w):
            cell = cells.slot(event.true, event.pred)
            if cell != NULL and cell.rows > 1 and cell.units > to_units(event.weight):
                cells.bump_row(event.true, event.pred, event.weight, -1)
                return
        self._change(y_true, y_pred, w, -1)

    def update_many(self, y_true, y_pred, w=None, *, count=None):
        """Count a batch, whole or not at all. Rows pair by position; `w` holds a weight for each.

        With `count`, each row stands for that many like rows.
        """
        cdef Cells cells = self._cells
        cdef int32_t true[SHORT_BATCH]
        cdef int32_t pred[SHORT_BATCH]
        cdef Py_ssize_t row, size
        if w is None and count is None and is_open(cells):
            size = codes_of(cells, y_true, true)
            if size and size == codes_of(cells, y_pred, pred):
                row = size if self._is_plain and cells.no_answer == UNKNOWN else 0
                while row < size and self.takes_truth(true[row]):
                    row += 1
                if row == size:
                    for row in range(size):
                        cells.bump(true[row], pred[row], 1, join_limbs(0, 1))
                    return
        self._update_many(y_true, y_pred, w, count)

    def _bind(self, name, Program program not None, labels):
        cdef Bound bound = Bound()
        if program.classes == len(labels):
            bound.program, bound.changes = program, self._cells.changes
            bound.codes = array("i", [self._cells.codes.get(label, UNKNOWN) for label in labels])
            self._bound[name] = bound

    def _quick(self, quick, average):
        cdef Cells cells = self._cells
        cdef double value = 0
        cdef int32_t code
        cdef int found = DECLINED
        cdef Py_ssize_t classes
        cdef u128 predicted
        if not is_open(cells) or cells.total == 0:
            return None
        if type(quick) is str:
            return self.whole(cells, self._bound.get(quick))
        if type(average) is not str or not (type(quick) is bytes or type(quick) is Program):
            return None
        classes, predicted = len(cells.codes), cells.total
        if cells.no_answer != UNKNOWN:
            # Rows without an answer change only the true negatives, by a rule that the general path holds.
            if reads_negatives(quick):
                return None
            classes, predicted = classes - 1, predicted - cells.lines[cells.no_answer].predicted
        if average == "default" or average == "binary":
            code = code_of(cells, cells.positive)
            if code != UNKNOWN:
                totals = &cells.lines[code]
                found = per_class(quick, totals.agreed, totals.actual, totals.predicted, cells.total, &value)
        elif average == "micro" and cells.total >> 100 == 0 and classes < 1 << 24:
            found = per_class(quick, cells.agreed, cells.total, predicted, cells.total * <u128>classes, &value)
        elif average == "macro" or average == "weighted":
            return class_mean(cells, quick, average == "weighted", classes)
        return value if found == DEFINED else None

    cdef whole(self, Cells cells, Bound bound):
        cdef double value = 0
        cdef Py_ssize_t place
        cdef Line* totals
        if bound is None or bound.changes != cells.changes:
            return None
        for place in range(bound.program.classes):
            totals = &UNSEEN if bound.codes[place] == UNKNOWN else &cells.lines[bound.codes[place]]
            if not bound.program.give(place, totals.agreed, totals.actual, totals.predicted, cells.total):
                return None
        return value if bound.program.run(&value) == DEFINED else None
