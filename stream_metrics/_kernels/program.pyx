# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, auto_pickle=False
"""A traced formula, run on floats. It declines wherever a float would lose a digit that Python keeps."""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.math cimport INFINITY, copysign, fabs, fma, pow, sqrt
from libc.stdint cimport uint64_t

from .fixed cimport to_double

cdef enum:  # As in _formulas/trace.py.
    GIVEN, ADD, SUBTRACT, MULTIPLY, DIVIDE, POWER, ABSOLUTE, IS_ZERO, IS_NOT_ZERO


@cython.final
cdef class Program:
    def __cinit__(self, trace, bint squared):
        self.size, self.classes, self.squared = len(trace.steps), trace.classes, squared
        self.above, self.below = trace.above, trace.below
        self.reads_negatives = 3 in (trace.above, trace.below, *[place for step in trace.steps for place in step[1:3]])
        self.steps = <Step*>PyMem_Calloc(self.size, sizeof(Step))
        self.results = <double*>PyMem_Calloc(self.size, sizeof(double))
        if self.steps == NULL or self.results == NULL:
            raise MemoryError
        for place, (operation, left, right, number, exact) in enumerate(trace.steps):
            self.steps[place], self.results[place] = Step(operation, left, right, exact), number

    def __dealloc__(self):
        PyMem_Free(self.steps)
        PyMem_Free(self.results)

    def __deepcopy__(self, memo):
        return self

    cdef bint give(self, Py_ssize_t place, u128 tp, u128 actual, u128 predicted, u128 total) noexcept:
        """Set a class's counts, unless one has too many digits."""
        cdef u128 counts[4]
        cdef Py_ssize_t i
        counts[:] = tp, predicted - tp, actual - tp, total - actual - predicted + tp
        for i in range(4):
            self.results[4 * place + i] = to_double(counts[i])
            if (<uint64_t>counts[i] or counts[i] >> 117) and self.steps[4 * place + i].exact:
                if counts[i] >> 127 or <u128>self.results[4 * place + i] != counts[i]:
                    return False
        return True

    cdef int run(self, double* value) noexcept:
        cdef double* results = self.results
        cdef double left, right, result, error, moved
        cdef Py_ssize_t place
        cdef Step* step
        for place in range(4 * self.classes, self.size):
            step = &self.steps[place]
            left, right, error = results[step.left], results[step.right], 0
            if step.operation == ADD or step.operation == SUBTRACT:
                right = right if step.operation == ADD else -right
                result = left + right
                moved = result - left
                error = (left - (result - moved)) + (right - moved)  # Just what the sum has lost.
            elif step.operation == MULTIPLY:
                result = left * right
                error = fma(left, right, -result) if step.exact else 0
            elif step.operation == DIVIDE:
                if right == 0:
                    return DECLINED
                result = left / right
            elif step.operation == POWER:
                result = pow(left, right)
            elif step.operation == ABSOLUTE:
                result = fabs(left)
            elif step.operation == GIVEN or (left == 0) == (step.operation == IS_ZERO):
                continue
            else:
                return DECLINED
            if step.exact and error != 0:
                return DECLINED
            results[place] = result
        left, right = results[self.above] + 0.0, results[self.below]  # An integer has no -0.0.
        if right == 0:
            return DECLINED if left else UNDEFINED
        value[0] = copysign(sqrt(fabs(left / right)), left / right) if self.squared else left / right
        return DEFINED if fabs(value[0]) < INFINITY else DECLINED
